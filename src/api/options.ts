import { z } from 'zod';
import { allowCleartext, refuseCleartext } from '../core/cleartext.js';
import * as option from '../core/options.js';
import { tlsOptions } from '../core/tls.js';

export function maxBodyMb(defaultMb: number): z.ZodType<number, unknown> {
  return option.integer(1, 500).default(defaultMb).describe('The largest response, before and after inflation.');
}

/** How to reach a service, be it the cloud or a Worker. */
export const connectionOptions = z.strictObject({
  url: option.httpUrl.describe("The service's address."),
  timeout: option.duration('100ms', '1h').prefault('60s').describe('For one request, from start to end.'),
  retries: option.integer(0, 20).default(5).describe('Further tries of a request that failed in a way that may pass.'),
  retry_delay: option
    .duration('1ms', '1m')
    .prefault('500ms')
    .describe('Before the first retry. It doubles each time, up to 30 s.'),
  quota_backoff: option.duration('1s', '1d').prefault('15m').describe('How long to stay away once every retry has had a 429.'),
  max_body_mb: maxBodyMb(64),
  proxy: z
    .union([z.literal('none'), option.secretUrl(/^https?:$/, 'http://proxy.example:3128')], 'must be none, or an http(s) address')
    .optional()
    .describe('An address, or none. Otherwise HTTPS_PROXY and HTTP_PROXY apply. NO_PROXY always does.'),
  tls: tlsOptions.optional().describe('A private CA, and a client certificate.'),
  allow_cleartext: allowCleartext,
});

export type ConnectionOptions = z.infer<typeof connectionOptions>;

const perSecond = option.number(0.001, 10_000);

const cloudSection = connectionOptions.extend({
  username: option.text.regex(/^[^:]*$/, 'cannot hold a colon').describe('For HTTP Basic authentication.'),
  password: option.secret.describe('Its password.'),
  format: z.enum(['json', 'xml']).default('json').describe('What to ask for. Both give the same rows; JSON is much faster.'),
  account: option.text.default('default').describe('Names the contract that these credentials belong to.'),
  private: option.flag
    .default(true)
    .describe('Ask the cloud to keep the URLs that it is asked about from third parties and from its public feeds.'),
  rate_limits: z
    .strictObject({
      feed: perSecond.default(100).describe('The family feeds.'),
      notifications: perSecond.default(5).describe('URL notifications.'),
      urls: perSecond.default(100).describe('URL reports and downloaded files.'),
      deletion: perSecond.default(400).describe('Sample deletion.'),
      usage: perSecond.default(50).describe('Usage figures and quotas.'),
      management: perSecond.default(0.2).describe('Users, licences, limits and alerts. The default is 12 a minute.'),
    })
    .prefault({})
    .describe('Requests a second for each group of endpoints, over all replicas. threatweir uses four fifths of each.'),
});

export const cloudOptions = cloudSection.superRefine(refuseCleartext(({ url }) => ({ url })));

export type CloudOptions = z.infer<typeof cloudOptions>;

const word = option.text.regex(/^[A-Za-z][\w-]*$/, 'must be one word of letters, digits, dashes and underscores');

export const wireNamesOptions = z.strictObject({
  envelope: word.default('root').describe('The top-level key of requests to the cloud. Responses are read under any key.'),
  path_word: word.default('scale').describe("The word in a Worker's paths: /api/WORD/v1."),
  task_label_header: word.default('X-Scale-Token').describe('The header that labels a submission to a Worker.'),
  task_label_prefix: z
    .string()
    .regex(/^[ -~]{0,50}$/, 'must be up to 50 ASCII characters')
    .optional()
    .describe('What a submission writes before its label. Without it, "Token " in the header X-TiScale-Token, and else nothing.'),
});

export type WireNames = z.infer<typeof wireNamesOptions>;
