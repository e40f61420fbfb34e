import { z } from 'zod';
import { connectionOptions, maxBodyMb } from '../../api/options.js';
import { refuseCleartext } from '../../core/cleartext.js';
import * as option from '../../core/options.js';
import { registerSecret } from '../../core/secrets.js';
import { tlpOption } from '../../records/marking.js';
import { isAddress, keysIn } from './address.js';
import { whyNoSourceName } from './listings.js';

const MAX_FEEDS = 200;

const name = z.string().superRefine((given, context) => {
  const reason = whyNoSourceName(given);
  if (reason) context.addIssue(reason);
});

const url = option.text
  .refine((given) => !isAddress(given) || (/^https?:/i.test(given) && URL.canParse(given)), {
    error: 'must be an address that begins with http:// or https://, or the path of a file',
    abort: true,
  })
  .refine((given) => !/^\w+:\/\/[^/?#]*@/.test(given), 'must not hold a user or a password. Give those as username and password')
  .overwrite((given) => (keysIn(given).forEach(registerSecret), given))
  .meta({ format: 'location' });

const headerName = z
  .string()
  .regex(/^(?!(?:host|connection|content-length|transfer-encoding|upgrade|expect|keep-alive)$)[\w-]+$/i);

const feed = z.strictObject({
  name: name.describe('The source under which its indicators are stored, so keep it once they are.'),
  type: z.enum(['list', 'taxii', 'misp']).describe('list (text, CSV or JSON), taxii (2.1) or misp.'),
  url: url.describe("A list's address or file, a TAXII collection, or the folder of a MISP feed."),
  column: option.text.optional().describe("The list's column that has the indicators: its name, number or JSON path."),
  recent: option.flag.prefault(false).describe('The list holds only recent entries, so what leaves it is not withdrawn.'),
  max_loss: option
    .number(0, 100)
    .default(50)
    .describe('By how many percent a list may shrink at once. With 100, even an empty answer is believed.'),
  action: z.enum(['add', 'allow']).default('add').describe('With allow, its entries are allowed, and are not indicators.'),
  schedule: option.schedule('0 * * * *'),
  verdict: z
    .enum(['malicious', 'suspicious'])
    .default('malicious')
    .describe('For entries that have none: malicious or suspicious.'),
  family: option.text.optional().describe('For entries that name none.'),
  tlp: tlpOption.optional().describe("The least strict marking of its entries. Without it, an entry's own, or intel.tlp."),
  private: option.flag.prefault(false).describe("Treat its indicators as your Workers' data is treated."),
  active_for: option
    .duration('1s', '36500d')
    .optional()
    .describe('How long an entry without an end lasts. Default: intel.active_for, or for a list, until it leaves the list.'),
  token: option.headerSecret.optional().describe('Sent as `Authorization: Bearer`.'),
  username: option.text
    .regex(/^[^:]*$/, 'cannot hold a colon')
    .optional()
    .describe('For HTTP Basic authentication.'),
  password: option.secret.optional().describe('Its password.'),
  headers: z
    .record(headerName, option.headerSecret, {
      error: ({ code }) => (code === 'invalid_key' ? 'is not a header that can be set' : undefined),
    })
    .optional()
    .describe('Further headers, such as `Auth-Key`. Their values are kept secret.'),
  rate_limit: option.number(0.001, 10_000).optional().describe('The most requests a second. threatweir uses four fifths of it.'),
  ...connectionOptions.omit({ url: true }).shape,
  timeout: option.duration('100ms', '1h').prefault('5m').describe('For one request, from start to end.'),
  max_body_mb: maxBodyMb(256),
});

export type FeedOptions = z.infer<typeof feed>;

/** The secrets that the feed's requests carry as text. */
export function secretsOfFeed({ url, token, password, headers = {} }: FeedOptions): string[] {
  return [token, password, ...Object.values(headers), ...keysIn(url)].flatMap((secret) => secret ?? []);
}

function checkFeed(one: FeedOptions, context: z.RefinementCtx): void {
  const report = (key: keyof FeedOptions, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
  for (const key of ['column', 'recent'] as const) if (one[key] && one.type !== 'list') report(key, 'is only for a list');
  if (one.type !== 'list' && !isAddress(one.url)) report('url', 'must be an address that begins with http:// or https://');
  if (one.action === 'allow' && (one.private || one.tlp === 'RED'))
    report('action', 'cannot be allow for a private feed, since lookups and the exceptions in blocklists show what is allowed');
  if (one.password && !one.username) report('password', 'needs a username');
  if (one.token && one.username) report('token', 'cannot be given together with a username');
}

const checkCleartext = refuseCleartext((one: FeedOptions) => ({
  url: one.username || secretsOfFeed(one).length > 0 ? one.url : undefined,
}));

export const feedsOptions = z
  .array(feed.superRefine(checkFeed).superRefine(checkCleartext))
  .max(MAX_FEEDS, `holds more than ${MAX_FEEDS}`)
  .refine((all) => new Set(all.map((one) => one.name.toLowerCase())).size === all.length, 'has two with the same name');
