// One request for each message, signed as the Standard Webhooks specification has it.
import { createHmac, randomUUID } from 'node:crypto';
import { excerpt } from '../../../api/http-failures.js';
import type { HttpResponse } from '../../../api/response.js';
import type { DestinationOf } from '../../../config/destinations.js';
import { stringifyJson } from '../../../core/json.js';
import { Connection } from './connection.js';
import { plainData } from './plain.js';
import { ACCEPTED, type Encoded, type Message, type HttpReceiver, type ReceiverContext } from './receiver.js';

const TYPES = { indicator: 'indicator.updated', withdrawal: 'indicator.withdrawn', finding: 'finding.created' };

/** The specification's libraries read a secret as base64, with or without its prefix. Any other text is the key itself. */
function keyOf(secret: string): Buffer {
  const isEncoded = secret.startsWith('whsec_') || /^([A-Za-z\d+/]{4})*([A-Za-z\d+/]{2}==|[A-Za-z\d+/]{3}=)?$/.test(secret);
  return isEncoded ? Buffer.from(secret.replace(/^whsec_/, ''), 'base64') : Buffer.from(secret);
}

/** A receiver drops a message whose id it has seen, so each version of an indicator has its own. */
const messageId = ({ type, id, version }: Encoded): string => (type === 'finding' ? `msg_${id}` : `msg_${id}_${version}`);

export function openWebhook(options: DestinationOf<'webhook'>, { intel, hooks }: ReceiverContext): HttpReceiver {
  const { origin } = new URL(options.url);
  const connection = new Connection(options, { url: origin, credentials: 'url and secret', rights: 'the right to post' }, hooks);

  function post(id: string, body: string, signal?: AbortSignal): Promise<HttpResponse> {
    const timestamp = String(Math.floor(Date.now() / 1000));
    const signature = createHmac('sha256', keyOf(options.secret)).update(`${id}.${timestamp}.${body}`).digest('base64');
    const signed = { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': `v1,${signature}` };
    const headers = { 'content-type': 'application/json', ...signed };
    const { pathname, search } = new URL(options.url);
    return connection.request({ path: pathname + search, shownPath: 'its url', headers, body, signal });
  }

  function encode(message: Message): string {
    const timestamp = message.type === 'finding' ? message.finding.found_at : new Date(message.version);
    return stringifyJson({ type: TYPES[message.type], timestamp, data: plainData(message, intel.tlp) });
  }

  return {
    limits: { messages: 1, bytes: Infinity, batch: 50 },
    encode: (messages) => messages.map(encode),
    async send(messages, signal) {
      const [message] = messages as [Encoded];
      const response = await post(messageId(message), message.text, signal);
      if (response.status === 429) throw connection.failure(response);
      return [response.status < 300 ? ACCEPTED : { state: 'refused', reason: `${response.status} ${excerpt(response.body)}` }];
    },
    async check() {
      const response = await post(`msg_${randomUUID()}`, JSON.stringify({ type: 'ping', timestamp: new Date(), data: {} }));
      if (response.status >= 300) throw connection.failure(response);
      return 'It accepts a signed message of the type ping.';
    },
    close: () => connection.close(),
  };
}
