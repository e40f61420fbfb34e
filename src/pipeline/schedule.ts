import { schedule, type TaskContext } from 'node-cron';

/** Calls `onTick` at each time that `cron` names, in UTC, until the returned function is called. Every replica names a tick alike. */
export function onSchedule(cron: string, onTick: (tick: string) => void): () => void {
  // Whatever its `timezone`, node-cron rounds in local time, and spins through the hour that daylight saving repeats.
  process.env.TZ = 'UTC';
  const tick = ({ date }: TaskContext): void => onTick(date.toISOString().slice(0, 19));
  const task = schedule(cron, tick, { timezone: 'UTC' });
  // A tick that came while the process was busy or suspended is served late, rather than never.
  task.on('execution:missed', tick);
  return () => void task.destroy();
}
