// Checks that the database, the topics and the object store are the ones that last worked together, and as they were left.
import { pendingMigrations } from '../../backends/database/migrate.js';
import { firstKey } from '../../backends/objects/objects.js';
import type { Services } from '../services.js';
import { ownerOf } from './positions.js';
import { foreignTopic, newArchive, OWN_TOPICS } from './refusals.js';

interface Survey {
  /** The id in the object store. A new store has none, and neither has one from a version that knew no deployments. */
  id?: string;
  hasArchive: boolean;
  hasTopics: boolean;
  /** Whether a pipeline has stored anything in the database. */
  hasHistory: boolean;
}

/** Looks at the backends before this process joins them, and rejects if they belong to different deployments. */
async function survey(services: Services): Promise<Survey> {
  const { backends, deployment, positions } = services;
  // The object store is read last, because a replica that starts at the same moment writes to it first.
  const labels = await positions.readLabels();
  const wasConsumed = (await positions.readCommits()).flat().some(({ committed }) => committed > 0);
  const known = await backends.database.query<{ id: string; account: string; archive: string }>(
    'SELECT id, account, archive FROM threatweir.deployments',
  );
  const history = await backends.database.query(
    'SELECT WHERE EXISTS (SELECT FROM threatweir.streams WHERE records > 0) OR EXISTS (SELECT FROM threatweir.lake_files)',
  );
  const hasArchive = !!(await firstKey(backends.objects, 'raw/'));
  const { id } = (await deployment.serials.latest()) ?? {};

  const [topic, label] = [...labels].find(([, label]) => label && ownerOf(label) !== id) ?? [];
  if (topic && label) {
    if (id) throw foreignTopic(topic, ownerOf(label), id);
    const { archive } = known.find((row) => row.id === ownerOf(label)) ?? {};
    const owner = `the deployment ${ownerOf(label)}${archive ? `, whose archive was in ${archive}` : ''}`;
    throw newArchive(deployment.archive, `the topic ${topic} belongs to ${owner}`, OWN_TOPICS);
  }
  if (!id && !hasArchive) {
    const twin = known.find(({ account }) => account === deployment.account);
    if (twin) {
      const evidence = `the database knows this account with an archive in ${twin.archive}`;
      throw newArchive(deployment.archive, evidence, 'give it another name in cloud.account, or a database of its own');
    }
    if (wasConsumed) throw newArchive(deployment.archive, 'the topics have been read before', OWN_TOPICS);
    if (known.length === 0 && history.length > 0)
      throw newArchive(deployment.archive, 'the database holds earlier data', 'start the first one on this version before it');
  }
  return { id, hasArchive, hasTopics: labels.size > 0, hasHistory: history.length > 0 };
}

/** Whether a deployment of an earlier release may be using the database. A migration would lock that one out. */
export async function isUpgradeDue({ backends: { database } }: Services): Promise<boolean> {
  const [known] = await database.query("SELECT WHERE to_regclass('threatweir.deployments') IS NOT NULL");
  return !!known && (await pendingMigrations(database, {})).length > 0;
}

/** Rejects if a database that is due to be migrated is another deployment's. */
export async function checkBeforeUpgrade(services: Services): Promise<void> {
  if (!(await isUpgradeDue(services))) return;
  await services.lease.verify(true);
  await survey(services);
}

/** Makes this process a part of the backends' deployment. Backends that have no id yet are adopted as they are. */
export async function joinDeployment(services: Services): Promise<void> {
  const { deployment, positions, lease } = services;
  await lease.verify(true);
  const { id: storedId, hasArchive, hasTopics, hasHistory } = await survey(services);
  const id = storedId ?? (await deployment.serials.begin()).id;
  await deployment.join(id, (scope) => !hasArchive || (scope === '' && hasHistory && hasTopics));
  await lease.renew();
  await positions.reconcile(id);
}

/** Checks the backends of a running process again. It mends the topics, and requests a replay where one is needed. */
export async function reconcileBackends({ deployment, positions, unaudited }: Services): Promise<void> {
  if (!deployment.joined) return;
  const { id } = deployment.joined;
  await unaudited.flush();
  if (await deployment.whyDatabaseIsBehind(id)) await deployment.advance();
  await positions.reconcile(id);
}

/** Describes each disagreement that the next `run` would mend, and changes nothing. Rejects where `run` would refuse. */
export async function findDisagreements(services: Services): Promise<string[]> {
  const { deployment, positions, lease } = services;
  await lease.verify(false);
  const id = deployment.joined?.id ?? (await survey(services)).id;
  if (!id) return [];
  const reason = await deployment.whyDatabaseIsBehind(id);
  return [...(reason ? [reason] : []), ...(await positions.findDisagreements(id))];
}
