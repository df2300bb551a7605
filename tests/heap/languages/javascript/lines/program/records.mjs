const kept = [];

export { kept as records };
