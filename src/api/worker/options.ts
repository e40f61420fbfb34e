import { z } from 'zod';
import { refuseCleartext } from '../../core/cleartext.js';
import * as option from '../../core/options.js';
import { connectionOptions, maxBodyMb } from '../options.js';

export const MAX_WORKER_NAME = 200;

const token = (api: string): z.ZodOptional<typeof option.secret> => option.secret.optional().describe(`For ${api}.`);

const workerSection = z.strictObject({
  name: option.text
    .max(MAX_WORKER_NAME)
    .regex(/^\w[\w.-]*$/, 'may hold only letters, digits, dots, dashes and underscores')
    .describe('Part of the identity of its tasks, so keep it once they are stored.'),
  kind: z.enum(['worker', 'hub', 'manager']).default('worker').describe('worker, hub or manager.'),
  hostname: option.text
    .optional()
    .describe('What it calls itself in reports and task links, if that is neither its name nor the host in its url.'),
  token: option.secret.optional().describe('If it requires one.'),
  tokens: z
    .strictObject({
      tasks: token('submissions and tasks'),
      service: token('system information, mode, availability, statistics and the support archive'),
      license: token('the licence'),
      rules: token('rule sets'),
      metrics: token('/metrics'),
    })
    .prefault({})
    .describe('Each overrides token for one API.'),
  ...connectionOptions.shape,
  max_body_mb: maxBodyMb(128),
});

export const workerOptions = workerSection.superRefine(
  refuseCleartext(({ url, token, tokens }) => ({ url: [token, ...Object.values(tokens)].some(Boolean) ? url : undefined })),
);

export type WorkerOptions = z.infer<typeof workerOptions>;

/** The names by which an appliance may be known, in lower case. */
export function aliasesOf({ name, hostname, url }: WorkerOptions): string[] {
  const host = new URL(url).hostname;
  return [name, hostname ?? name, host, /^[a-z][\w-]*/i.exec(host)?.[0] ?? host].map((alias) => alias.toLowerCase());
}
