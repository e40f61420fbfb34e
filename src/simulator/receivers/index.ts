import { SimulatedElasticsearch } from './elasticsearch.js';
import { SimulatedSentinel } from './sentinel.js';
import { SimulatedSplunk } from './splunk.js';
import { SimulatedWebhook } from './webhook.js';

/** The stand-in for each type of destination. */
export const RECEIVERS = {
  elasticsearch: SimulatedElasticsearch,
  splunk_hec: SimulatedSplunk,
  sentinel: SimulatedSentinel,
  webhook: SimulatedWebhook,
};

export type ReceiverType = keyof typeof RECEIVERS;
