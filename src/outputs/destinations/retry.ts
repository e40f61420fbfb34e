import { describe, Failure, isFailure } from '../../core/failure.js';
import { StoreWriter } from '../../intel/store/writer.js';
import type { Services } from '../../pipeline/services.js';
import type { RawPage } from '../../records/page.js';
import type { RetryOutcome } from '../../sources/source.js';
import { Deliverer, type LetterIdentity } from './deliverer.js';
import { findTarget } from './registry.js';

/** Retries the dead letter of a message that a destination refused. The subject is sent as it is now, and not as it was then. */
export async function retryDelivery(services: Services, name: string, { context }: RawPage): Promise<RetryOutcome> {
  let deliverer: Deliverer | undefined;
  try {
    await services.lease.requireOwnOutputs();
    const store = new StoreWriter(services.backends.database, services.config.intel);
    deliverer = new Deliverer(services, store, findTarget(services.config, name));
    return { obstacle: await deliverer.sendAgain(JSON.parse(context.identity as string) as LetterIdentity) };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const remedy = isFailure(error, 'lease_lost') ? '. Try again once `threatweir run` has started with it.' : '';
    return { obstacle: describe(error) + remedy };
  } finally {
    await deliverer?.close();
  }
}
