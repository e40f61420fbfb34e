import { createTask } from 'node-cron';
import { DAY } from '../../core/time.js';

/**
 * Calls `onTick` at each time that `cron` names, in UTC, until the returned function is called. Every replica gives a tick
 * the same name. If ticks are missed, because the process was suspended or its clock jumped, `onTick` is called once, late.
 */
export function onSchedule(cron: string, onTick: (tick: string) => void): () => void {
  // Whatever its `timezone`, node-cron rounds in local time, and spins through the hour that daylight saving repeats.
  process.env.TZ = 'UTC';
  // node-cron only computes the times here, because its own timer stays silent for as long as the clock was set back.
  const times = createTask(cron, () => undefined, { timezone: 'UTC' });
  let timer: NodeJS.Timeout;

  function wake(awaited?: Date): void {
    const [next] = times.getNextRuns(1) as [Date];
    timer = setTimeout(wake, Math.min(next.getTime() - Date.now(), DAY * 1000), next);
    if (awaited && awaited < next) onTick(awaited.toISOString().slice(0, 19));
  }

  wake();
  return () => {
    clearTimeout(timer);
    void times.destroy();
  };
}
