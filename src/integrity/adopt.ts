// Makes backends that refuse each other into one deployment, on the operator's command.
import { randomUUID } from 'node:crypto';
import { migrate } from '../backends/database/migrate.js';
import { isFailure, type Failure } from '../core/failure.js';
import { notACopy } from '../pipeline/deployment/refusals.js';
import type { Serial } from '../pipeline/deployment/serials.js';
import { prepareBackends } from '../pipeline/prepare.js';
import type { Services } from '../pipeline/services.js';
import { gapPage } from '../records/page.js';
import { LakeClaims } from '../sinks/lake/claims.js';
import { schemaOf } from '../views/schema.js';
import { AUDIT_SOURCE } from './audit/differences.js';

/** Resolves to the refusal that `check` rejects with, if it does. */
export function refusalOf(check: Promise<unknown>): Promise<Failure | undefined> {
  return check.then(
    () => undefined,
    (error: unknown) => {
      if (isFailure(error, 'mismatch')) return error;
      throw error;
    },
  );
}

/** Says that these backends replace the original's, and that the cloud is the same tenant's. */
export async function adoptMove({ backends, lease, catalog }: Services): Promise<void> {
  await migrate(backends.database, schemaOf(catalog.kinds));
  await lease.takeOver();
}

/** Rejects if any of these backends is the original's own. */
export async function requireCopy({ config, lease, positions }: Services): Promise<void> {
  await lease.requireCopy();
  // The embedded topics were copied with the database. Kafka's are the original's, if they have a label.
  const [topic] = [...(await positions.readLabels())].find(([, label]) => config.kafka && label) ?? [];
  if (topic) throw notACopy(`The topic ${topic}`, 'a kafka.topic_prefix');
}

/**
 * Makes these backends a deployment of their own, which may write to none of the original's outputs. The lease is written last, so
 * if this is cut short, the backends are still refused and it can be run again.
 */
export async function adoptCopy(services: Services): Promise<void> {
  const { deployment, lease, positions } = services;
  await requireCopy(services);
  const barred = await lease.knownOutputs();
  const original = await deployment.serials.latest();
  const serial = { id: randomUUID(), number: original?.number ?? 0 };
  await succeed(services, serial, original?.id ?? '');
  await deployment.serials.write(serial);
  await positions.clearLabels();
  await lease.takeOver(barred);
}

/**
 * Gives the database's record of a deployment, with its checkpoints, to the archive that has `serial`. That is the record of
 * `formerId` or of this account; a copy also takes the only one that there is. If the archive is new, nothing is left to audit.
 */
async function succeed({ backends, deployment }: Services, { id, number }: Serial, formerId = id): Promise<void> {
  await backends.database.query(
    `WITH taken AS (
       UPDATE threatweir.deployments SET id = $1, audited_until = CASE WHEN $4 THEN now() ELSE audited_until END,
         differs_until = CASE WHEN NOT $4 THEN differs_until END
       WHERE id = (SELECT id FROM threatweir.deployments WHERE id = $2 OR account = $3 OR $5 AND (SELECT count(*) FROM threatweir.deployments) = 1
         ORDER BY id = $2 DESC, registered_at DESC LIMIT 1) RETURNING scope)
     DELETE FROM threatweir.unaudited_objects WHERE $4 AND scope IN (SELECT scope FROM taken)`,
    [id, formerId, deployment.account, number === 0, formerId !== id],
  );
}

/** Takes the object store as it is, and ties the database and the topics to it. What may be lost goes on record as a gap. */
export async function adoptLoss(services: Services, refusal: Failure): Promise<void> {
  const { backends, deployment, lease, positions, recorder } = services;
  const serial = (await deployment.serials.latest()) ?? (await deployment.serials.begin());
  if (serial.number === 0) await succeed(services, serial);
  await backends.database.query('UPDATE threatweir.deployments SET stored_serial = 0 WHERE id = $1', [serial.id]);
  await positions.clearLabels();
  await lease.renew();
  await prepareBackends(services);
  await new LakeClaims(backends.database, deployment).forget('lake/');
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
