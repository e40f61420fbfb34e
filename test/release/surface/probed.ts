import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryDirectory } from '../../support/backends.js';
import { spawn } from '../../support/command.js';

/** Starts the built command with probe.js in it. `seen` resolves to the probe's notes once the command has ended well. */
export function startProbed(args) {
  const file = join(temporaryDirectory(), 'seen.json');
  const nodeArgs = ['--import', new URL('probe.js', import.meta.url).href];
  const running = spawn(args, { nodeArgs, env: { PROBE_FILE: file } });
  return { ...running, seen: () => running.succeeded().then(() => JSON.parse(readFileSync(file, 'utf8'))) };
}
