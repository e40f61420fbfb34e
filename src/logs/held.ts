// Nearly every event has a host name or an address, so they are looked for only if there is an indicator that they could match.
import type { Sql } from '../backends/database/database.js';

/** Whether a domain, and whether an address or a range, has ever been listed. */
export type Held = Record<'domain' | 'ip', boolean>;

const ASK_AGAIN_MS = 1000;

export async function readHeld(sql: Sql): Promise<Held> {
  const exists = (type: keyof Held): string => `EXISTS (SELECT FROM threatweir.sighted WHERE what = '${type}') AS ${type}`;
  const [held] = await sql.query<Held>(`SELECT ${exists('domain')}, ${exists('ip')}`);
  return held as Held;
}

/** For a search that may never end. Call `refresh` before reading events: it updates `held` in place, at most once a second. */
export function watchHeld(sql: Sql): { held: Held; refresh: () => Promise<void> } {
  const held = { domain: false, ip: false };
  let askedAt = -Infinity;
  async function refresh(): Promise<void> {
    if ((held.domain && held.ip) || performance.now() - askedAt < ASK_AGAIN_MS) return;
    Object.assign(held, await readHeld(sql));
    askedAt = performance.now();
  }
  return { held, refresh };
}
