// Variables that an ES module exports, which V8 keeps outside of its scope.
export const ordersById = new Map();
export const ordersByName = new Map();
