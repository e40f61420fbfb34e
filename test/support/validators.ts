import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { inject } from 'vitest';
import { temporaryDirectory } from './backends.js';

const bin = inject('validators');

/** Runs a program that scripts/validators.sh has installed, and resolves to its output. */
export async function validator(program, args, options) {
  const { stdout } = await promisify(execFile)(join(bin, program), args, { maxBuffer: 1e9, ...options });
  return stdout;
}

export function fileOf(name, content) {
  const file = join(temporaryDirectory(), name);
  writeFileSync(file, content);
  return file;
}

/** The rules of FOCUS 1.2 that a CSV file breaks. The validator itself exits 0 whatever it finds. */
export async function focusFailures(csv) {
  const args = ['--data-file', fileOf('focus.csv', csv), '--validate-version', '1.2', '--block-download'];
  // It finds its list of currencies only from there.
  const output = await validator('focus-validator', args, { cwd: join(bin, '../lib/python3.12/site-packages') });
  if (!/Pass: \d{3}/.test(output)) throw new Error(output);
  // InvoiceId-C-003 wants the column either null (C-004) or not null (C-005). It is checked; one of its two branches always fails.
  return output.split('\n').filter((line) => line.includes(': FAIL') && !/ InvoiceId-C-00[45]-C: FAIL/.test(line));
}

/** Runs one of the scripts beside this file, and resolves to the JSON that it prints. */
export const python = async (script, ...args) =>
  JSON.parse(await validator('python', [join(import.meta.dirname, script), ...args]));
