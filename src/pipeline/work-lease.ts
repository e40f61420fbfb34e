import { randomUUID } from 'node:crypto';
import { every } from '../core/retry.js';
import type { Services } from './services.js';

/**
 * Runs `work` unless another process is doing the work of this name, and resolves to whether it did. The lease only saves effort:
 * a process that was paused may go on beside its successor, so the work must be safe to do twice.
 */
export async function withWorkLease(services: Services, name: string, work: () => Promise<void>): Promise<boolean> {
  const { backends, config, deployment } = services;
  const lease = [await deployment.scope(), name, randomUUID()];
  // A lease that ends too far ahead was taken before the database's clock was set back.
  const take = (): Promise<unknown[]> =>
    backends.database.query(
      `INSERT INTO threatweir.work_leases AS held VALUES ($1, $2, $3, now() + make_interval(secs => $4))
       ON CONFLICT (scope, work) DO UPDATE SET holder = excluded.holder, leased_until = excluded.leased_until
       WHERE held.holder = excluded.holder OR held.leased_until NOT BETWEEN now() AND now() + interval '10 minutes' RETURNING 1`,
      [...lease, config.takeover],
    );
  if ((await take()).length === 0) return false;
  const stopRenewing = every((config.takeover * 1000) / 3, () => take().catch(() => undefined));
  try {
    await work();
    return true;
  } finally {
    await stopRenewing();
    const release = 'DELETE FROM threatweir.work_leases WHERE (scope, work, holder) = ($1, $2, $3)';
    await backends.database.query(release, lease).catch(() => undefined);
  }
}
