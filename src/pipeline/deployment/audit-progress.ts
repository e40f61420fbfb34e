// How far the archive has been audited. All times are Unix seconds of archiving, and the end of a range is not included.
import type { Services } from '../services.js';

/** Zero if nothing has been audited. */
export async function auditedUntil({ deployment }: Services): Promise<number> {
  return Number((await deployment.registration())?.audited_until ?? 0) / 1000;
}

/** Whether a store is known to differ from the part of the archive that the audit has yet to reach. */
export async function differs({ deployment }: Services): Promise<boolean> {
  return !!(await deployment.registration())?.differs_until;
}

/** Notes that all from `from` to `until` is audited. It has no effect unless all before `from` is too. */
export async function noteAudited({ backends, deployment }: Services, from: number, until: number): Promise<void> {
  await backends.database.query(
    `UPDATE threatweir.deployments SET audited_until = greatest(audited_until, least(now(), to_timestamp($3))),
       differs_until = CASE WHEN differs_until > to_timestamp($3) THEN differs_until END
     WHERE scope = $1 AND coalesce(audited_until, 'epoch') >= to_timestamp($2)`,
    [await deployment.scope(), from, until],
  );
}

/** Has everything from `from` on audited again. With `differsUntil`, `status` warns until the audit has come that far. */
export async function auditAgain({ backends, deployment }: Services, from: number, differsUntil?: number): Promise<void> {
  await backends.database.query(
    `UPDATE threatweir.deployments
     SET audited_until = least(coalesce(audited_until, 'epoch'), to_timestamp($2)), differs_until = greatest(differs_until, to_timestamp($3))
     WHERE scope = $1`,
    [await deployment.scope(), from, differsUntil ?? null],
  );
}
