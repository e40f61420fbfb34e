// Makes backends that refuse each other into one deployment, at the operator's word.
import { migrate } from '../backends/database/migrate.js';
import { Failure, isFailure } from '../core/failure.js';
import { findDisagreements } from '../pipeline/deployment/agreement.js';
import type { Serial } from '../pipeline/deployment/serials.js';
import { prepareBackends } from '../pipeline/prepare.js';
import type { Services } from '../pipeline/services.js';
import { gapPage } from '../records/page.js';
import { LakeManifest } from '../sinks/lake/manifest.js';
import { AUDIT_SOURCE } from './audit/findings.js';

/** Resolves to the reason why `run` would refuse these backends, if it would. */
export async function findRefusal(services: Services): Promise<Failure | undefined> {
  await migrate(services.backends.database);
  try {
    await findDisagreements(services);
    return undefined;
  } catch (error) {
    if (isFailure(error, 'mismatch')) return error;
    throw error;
  }
}

/** Gives the database's record of this account, with its checkpoints, to an archive that is new. */
async function succeed({ backends, deployment }: Services, { id }: Serial): Promise<void> {
  await backends.database.query(
    `WITH taken AS (
       UPDATE threatweir.deployments SET id = $1, audited_until = now(), differs_until = NULL
       WHERE id = (SELECT id FROM threatweir.deployments WHERE account = $2 ORDER BY id = $1 DESC, registered_at DESC LIMIT 1) RETURNING scope)
     DELETE FROM threatweir.unaudited_objects WHERE scope IN (SELECT scope FROM taken)`,
    [id, deployment.account],
  );
}

/** Takes the object store as it is, and ties the database and the topics to it. What may be lost goes on record as a gap. */
export async function adopt(services: Services, refusal: Failure): Promise<void> {
  const { backends, deployment, positions, recorder } = services;
  if (!(await deployment.serials.latest())) await deployment.serials.begin();
  const serial = await deployment.serials.latest();
  if (!serial) throw new Failure('unavailable', `An object that was just written to ${deployment.archive} is not listed there`);
  if (serial.number === 0) await succeed(services, serial);
  await backends.database.query('UPDATE threatweir.deployments SET stored_serial = 0 WHERE id = $1', [serial.id]);
  await positions.clearLabels();
  await prepareBackends(services);
  await new LakeManifest(backends.database, deployment).forget('lake/');
  const stream = `${await deployment.scope()}archive`;
  const gap = {
    source: AUDIT_SOURCE,
    stream,
    reason: 'backends_adopted',
    from_time: null,
    to_time: new Date().toISOString(),
    subject: null,
  };
  const detail = `${refusal.message}. The backends were adopted all the same, so the archive and the lake may lack earlier events.`;
  await recorder.record({ source: AUDIT_SOURCE, stream, pages: [gapPage({ ...gap, detail })] });
}
