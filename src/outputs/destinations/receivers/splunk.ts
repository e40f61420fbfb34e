// Splunk's HTTP Event Collector. It cannot delete, so a withdrawal is an event with a later version.
import { z } from 'zod';
import type { DestinationOf } from '../../../config/destinations.js';
import { stringifyJson } from '../../../core/json.js';
import { PROVIDER } from '../../formats/format.js';
import { Connection } from './connection.js';
import { plainData } from './plain.js';
import { ACCEPTED, UNREAD, type Message, type Outcome, type HttpReceiver, type ReceiverContext } from './receiver.js';
import { SplunkChannel } from './splunk-channel.js';

const answer = z.object({
  code: z.int(),
  text: z.string().default(''),
  'invalid-event-number': z.int().min(0).optional(),
  ackId: z.int().optional(),
});

const ACCEPTED_CODES = [0, 24, 25];
const NO_DATA = 5;

/** An invalid format, a missing or blank event, or invalid indexed fields. The other codes blame the token or the index. */
const EVENT_FAULTS = [6, 12, 13, 15];

/** With acknowledgement, each batch ends in a wait for the indexers, so more requests share that wait. */
const BATCH = { usual: 1000, withAcks: 10_000 };

export function openSplunk(options: DestinationOf<'splunk_hec'>, { intel, hooks }: ReceiverContext): HttpReceiver {
  const { index, sourcetype, findings_sourcetype } = options;
  const url = options.url.replace(/\/services\/collector(\/event(\/1\.0)?)?\/*$/, '');
  const endpoint = {
    url,
    authorization: () => `Splunk ${options.token}`,
    credentials: 'token',
    rights: 'the index, and is enabled',
  };
  const connection = new Connection(options, endpoint, hooks);
  const channel = new SplunkChannel(connection, options);

  function eventOf(message: Message): object {
    const isFinding = message.type === 'finding';
    return {
      time: (isFinding ? message.finding.found_at.getTime() : message.version) / 1000,
      source: PROVIDER,
      sourcetype: isFinding ? findings_sourcetype : sourcetype,
      index,
      event: plainData(message, intel.tlp),
    };
  }

  return {
    get limits() {
      return { messages: 1000, bytes: 1_000_000, batch: channel.hasAcks ? BATCH.withAcks : BATCH.usual };
    },
    encode: (messages) => messages.map((message) => `${stringifyJson(eventOf(message))}\n`),
    async send(messages, signal) {
      const response = await channel.postEvents(messages.map(({ text }) => text).join(''), signal);
      const { code, text, ackId, 'invalid-event-number': invalid } = connection.read(response, answer, [400]);
      const receipt = ackId === undefined ? undefined : channel.receiptFor(ackId);
      if (response.status < 300 && ACCEPTED_CODES.includes(code)) {
        channel.hasAcks = !!receipt;
        return messages.map(() => receipt ?? ACCEPTED);
      }
      if (!EVENT_FAULTS.includes(code) || invalid === undefined || invalid >= messages.length) throw connection.failure(response);
      // The events before the invalid one were taken. They are sent again if they need an acknowledgement and have no id.
      const earlier = receipt ?? (invalid > 0 && (await channel.findOutIfAcks(signal)) ? UNREAD : ACCEPTED);
      const refusal: Outcome = { state: 'refused', reason: `${text} (code ${code})` };
      return messages.map((_, place) => (place < invalid ? earlier : place === invalid ? refusal : UNREAD));
    },
    confirm: (signal) => channel.confirm(signal),
    async check() {
      const response = await channel.postEvents('');
      if (![NO_DATA, ...ACCEPTED_CODES].includes(connection.read(response, answer, [400]).code))
        throw connection.failure(response);
      return 'It accepts the token. The right to the index was not tried.';
    },
    close: () => connection.close(),
  };
}
