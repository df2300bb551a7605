import { records as all } from './records.mjs';

export function record(make) {
  all.push(make()); // adds: imported
}
