// Shifts the wall clock of a process, in each of its threads, by the milliseconds in a file. As when a real clock is set,
// timers and performance.now() do not move.
const { readFileSync } = process.getBuiltinModule('node:fs');

const read = () => Number(readFileSync(process.env.CLOCK_SHIFT_FILE, 'utf8'));
let offsetMs = read();
setInterval(() => (offsetMs = read()), 100).unref();

const realNow = Date.now;
Date.now = () => realNow() + offsetMs;
globalThis.Date = new Proxy(Date, {
  construct: (Real, args, target) => Reflect.construct(Real, args.length > 0 ? args : [Date.now()], target),
});
