import { createInterface } from 'node:readline/promises';
import { Option } from 'commander';
import { Failure } from '../core/failure.js';

export interface Confirming {
  yes?: boolean;
}

export function yesOption(): Option {
  return new Option('-y, --yes', 'do not ask first');
}

/** Resolves only if the user agrees to `action`, which reads like "Delete task 7". */
export async function confirm({ yes }: Confirming, action: string): Promise<void> {
  if (yes) return;
  if (!process.stdin.isTTY)
    throw new Failure('usage', `${action}? There is no terminal to ask on`, { remedy: 'Pass --yes to go ahead.' });
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question(`${action}? [y/N] `).catch(() => '');
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new Failure('refused', 'Nothing was changed');
}
