// The reasons to refuse a set of backends, each with its way out.
import { Failure } from '../../core/failure.js';

const ADOPT = 'If the archive is lost, or you mean to go on without it, run `threatweir adopt`.';

export function newArchive(archive: string, evidence: string, secondDeployment: string): Failure {
  return new Failure('mismatch', `The archive in ${archive} is new, but ${evidence}`, {
    remedy:
      'If the archive has moved, or s3.bucket, s3.prefix or data_dir has changed, change it back or copy every object over. ' +
      `If this is a second deployment, ${secondDeployment}. ${ADOPT}`,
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
