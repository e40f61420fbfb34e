// Runs other projects' servers for the length of a test.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, chownSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { temporaryDirectory } from './backends.js';

/** No server runs as root. */
const NOBODY = 65534;
export const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};

export const printedBy = (...args) => execFileSync('bash', args, { encoding: 'utf8' }).trim();

export function directoryWith(files) {
  const directory = temporaryDirectory();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  for (const name of ['.', ...Object.keys(files)]) {
    chmodSync(join(directory, name), name === '.' ? 0o700 : 0o600);
    if (user.uid) chownSync(join(directory, name), user.uid, user.gid);
  }
  return directory;
}

/** Resolves, once the server has logged `readyLine`, to a function that stops it. */
export async function serve(program, args, cwd, readyLine, signal = 'SIGQUIT') {
  const server = spawn(program, args, { ...user, cwd, stdio: ['ignore', 'ignore', 'pipe'] });
  const exited = once(server, 'exit');
  const stop = () => (server.kill(signal), exited);
  onTestFinished(stop);
  let log = '';
  server.stderr.on('data', (text) => (log += text));
  await expect.poll(() => log, { interval: 20 }).toContain(readyLine);
  return stop;
}

export const debianProgram = (program, ...packages) => printedBy('scripts/debian-program.sh', program, ...packages);
