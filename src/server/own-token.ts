// The API token that threatweir makes for itself when the config names none.
import { randomBytes } from 'node:crypto';
import { chmodSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Config } from '../config/index.js';
import { makeFolder } from '../core/disk.js';
import { describe, Failure } from '../core/failure.js';
import * as option from '../core/options.js';

export const newToken = (): string => randomBytes(24).toString('base64url');

const fileOf = ({ data_dir }: Config): string => join(data_dir, 'api-token');

/** A new token is made when one is next needed. */
export const deleteOwnToken = (config: Config): void => rmSync(fileOf(config), { force: true });

async function readOrMake(directory: string, file: string): Promise<string> {
  try {
    await makeFolder(directory);
    if (!existsSync(file)) writeFileSync(file, `${newToken()}\n`, { flag: 'wx', mode: 0o600, flush: true });
    // A copy of the directory may have made the file readable. This fails if another user has put the file there.
    chmodSync(file, 0o600);
    return readFileSync(file, 'utf8').trim();
  } catch (cause) {
    throw new Failure('refused', `The API token cannot be kept in ${file}: ${describe(cause)}`, {
      remedy: 'Name a data_dir that you can write to, or give a token in server.api_tokens.',
      cause,
    });
  }
}

/** Returns the token, which has every scope and is made on first use. There is none if the config has tokens. */
export async function ownToken(config: Config): Promise<string | undefined> {
  if (config.server.api_tokens.length > 0) return undefined;
  const file = fileOf(config);
  const { data: token } = option.token.safeParse(await readOrMake(config.data_dir, file));
  if (token) return token;
  throw new Failure('refused', `${file} does not hold a token`, { remedy: 'Delete it, and a new one is made.' });
}
