// A broken build: the lake sink is never told that another file has an event already.
import { override } from './override.js';

await override('sinks/lake/claims.js', 'LakeClaims', 'claim', async (claim, ...args) => {
  await claim(...args);
  return [];
});
