import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packagePath } from '../../src/core/package.js';
import { temporaryDirectory } from './backends.js';

/** A process that gets `env` has a wall clock that is off by the seconds last given to `set`. */
export function shiftedClock() {
  const file = join(temporaryDirectory(), 'clock');
  function set(seconds) {
    writeFileSync(`${file}.new`, String(seconds * 1000));
    renameSync(`${file}.new`, file);
  }
  set(0);
  const shim = JSON.stringify(packagePath('test/support/clock-shim.cjs'));
  return { set, env: { NODE_OPTIONS: `--require ${shim}`, CLOCK_SHIFT_FILE: file } };
}
