import type { Destination, DestinationOf } from '../../../config/destinations.js';
import { openElasticsearch } from './elasticsearch.js';
import type { HttpReceiver, ReceiverContext } from './receiver.js';
import { openSentinel } from './sentinel.js';
import { openSplunk } from './splunk.js';
import { openWebhook } from './webhook.js';

type Open<Options> = (options: Options, context: ReceiverContext) => HttpReceiver;

/** Every type of destination. */
const RECEIVERS: { [Type in Destination['type']]: Open<DestinationOf<Type>> } = {
  elasticsearch: openElasticsearch,
  splunk_hec: openSplunk,
  sentinel: openSentinel,
  webhook: openWebhook,
};

export const openReceiver: Open<Destination> = (options, context) =>
  (RECEIVERS[options.type] as Open<Destination>)(options, context);
