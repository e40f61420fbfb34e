import { expect, test, vi } from 'vitest';
import { onSchedule } from '../../../src/pipeline/polling/schedule.js';

// The clocks of America/St_Johns change at 05:30 and 04:30 UTC on these days.
test.each(['2026-03-08', '2026-11-01'])('a schedule neither skips nor spins when daylight saving changes, on %s', async (day) => {
  process.env.TZ = 'America/St_Johns';
  const [start, end] = [new Date(`${day}T00:10:00Z`), new Date(`${day}T10:10:00Z`)];
  expect(start.getTimezoneOffset()).not.toBe(end.getTimezoneOffset());
  vi.useFakeTimers({ now: start });
  const timers = vi.spyOn(globalThis, 'setTimeout');
  const [halfHourly, daily] = [[], []];
  const stops = [
    onSchedule('*/30 * * * *', (tick) => halfHourly.push(tick)),
    onSchedule('30 2 * * *', (tick) => daily.push(tick)),
  ];
  await vi.advanceTimersByTimeAsync(end - start);
  for (const stop of stops) stop();
  expect(halfHourly).toEqual(
    Array.from({ length: 20 }, (_, index) => new Date(+start + (20 + 30 * index) * 60_000).toISOString().slice(0, 19)),
  );
  expect(daily).toEqual([`${day}T02:30:00`]);
  expect(timers.mock.calls.length).toBeLessThan(100);
});

test('a tick that passes while the process is suspended is served late', async () => {
  vi.useFakeTimers({ now: new Date('2026-01-01T00:59:00Z') });
  const ticks = [];
  const stop = onSchedule('0 1 * * *', (tick) => ticks.push(tick));
  vi.setSystemTime(new Date('2026-01-01T03:00:00Z'));
  await vi.advanceTimersByTimeAsync(61_000);
  stop();
  expect(ticks).toEqual(['2026-01-01T01:00:00']);
});

test.each([
  ['back', '09:00:10', ['09:02:00']],
  ['forward', '15:00:10', ['12:01:00', '15:02:00']],
])('a schedule keeps its pace when the clock is set %s', async (_, time, wanted) => {
  vi.useFakeTimers({ now: new Date('2026-01-01T12:00:10Z') });
  const ticks = [];
  const stop = onSchedule('* * * * *', (tick) => ticks.push(tick.slice(11)));
  vi.setSystemTime(new Date(`2026-01-01T${time}Z`));
  await vi.advanceTimersByTimeAsync(120_000);
  stop();
  expect(ticks).toEqual(wanted);
});
