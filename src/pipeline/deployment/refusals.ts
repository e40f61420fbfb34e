// The reasons to refuse a set of backends, each with its way out.
import { Failure } from '../../core/failure.js';

const ADOPT = 'If the archive is lost, or you mean to go on without it, run `threatweir adopt`.';
const COPY =
  'If this is a copy, such as staging, give it a database, an object store and topics of its own, and run `threatweir adopt --copy`.';

export function newArchive(archive: string, evidence: string, secondDeployment: string): Failure {
  return new Failure('mismatch', `The archive in ${archive} is new, but ${evidence}`, {
    remedy:
      'If the archive has moved, or s3.bucket, s3.prefix or data_dir has changed, change it back or copy every object over. ' +
      `If this is a second deployment, ${secondDeployment}. ${COPY} ${ADOPT}`,
  });
}

export const OWN_TOPICS = 'give it a kafka.topic_prefix or a database of its own';

export function foreignTopic(topic: string, owner: string, id: string): Failure {
  return new Failure('mismatch', `The topic ${topic} belongs to the deployment ${owner}, and this is ${id}`, {
    remedy: 'Give each deployment a kafka.topic_prefix of its own. If the other is gone for good, run `threatweir adopt`.',
  });
}

export function archiveReplaced(archive: string, id: string): Failure {
  return new Failure('mismatch', `The archive in ${archive} is no longer that of the deployment ${id}`, {
    remedy: `Restore its objects, with those under deployment/. ${ADOPT}`,
  });
}

export function archiveRewound(archive: string): Failure {
  return new Failure('mismatch', `The archive in ${archive} is older than the database, so its latest objects are missing`, {
    remedy: `Restore or copy them, with those under deployment/. ${ADOPT}`,
  });
}

const MOVED = 'If it replaces the original, stop that one and run `threatweir adopt --moved`.';

export function archiveElsewhere(archive: string, before: string): Failure {
  const from = before === archive ? 'another store of that name' : before;
  return new Failure('mismatch', `The archive in ${archive} was copied or moved there from ${from}`, {
    remedy: `${COPY} ${MOVED}`,
  });
}

export function databaseElsewhere(archive: string): Failure {
  return new Failure('mismatch', `The archive in ${archive} is new, and the database may be a dump of another deployment's`, {
    remedy: `${COPY} ${MOVED} If this is a second account, run the first one on this database before it.`,
  });
}

export function unknownDatabase(archive: string): Failure {
  const problem = `The database is older than the archive in ${archive}, which an earlier release may still be using`;
  return new Failure('mismatch', problem, { remedy: `${COPY} ${MOVED}` });
}

export function archiveHeld(archive: string, holder: string, state: 'still exists' | 'is running'): Failure {
  return new Failure('mismatch', `The archive in ${archive} is held by the database ${holder}, which ${state}`, {
    remedy: `${COPY} ${MOVED}`,
  });
}

export function notACopy(backend: string, kind: string): Failure {
  return new Failure('mismatch', `${backend} is no copy: the deployment has been running on it. Nothing was changed`, {
    remedy: `Give the copy ${kind} of its own.`,
  });
}

export function originalsOutputs(names: string[]): Failure {
  return new Failure('mismatch', `This deployment is a copy, and its original writes to ${names.join(' and ')}`, {
    remedy: `Take that out of the config, or point it elsewhere. ${MOVED}`,
  });
}

const NEW_ACCOUNT = 'Another account needs an object store and topics of its own.';

export function renamedAccount(before: string, name: string): Failure {
  return new Failure('mismatch', `cloud.account is "${name}", but this archive's usage and statements are those of "${before}"`, {
    remedy: `Change it back, since every month would be billed again under the new name. ${NEW_ACCOUNT}`,
  });
}

export function otherTenant(): Failure {
  const problem = "The config's cloud is not the one that this archive's usage came from, and may be another tenant";
  return new Failure('mismatch', problem, {
    remedy: `Change cloud.url, cloud.username and cloud.account back. ${NEW_ACCOUNT} If it is the same tenant at a new address or under a new login, run \`threatweir adopt --moved\`.`,
  });
}
