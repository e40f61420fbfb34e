// Installs the dependencies when they are missing or older than the lockfile, so that a fresh clone needs one command.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modified('node_modules/.package-lock.json') < modified('package-lock.json') || !modified('node_modules/typescript')) {
  const flags = ['--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
  process.exitCode = spawnSync('npm', ['ci', ...flags], { stdio: ['ignore', 2, 2] }).status ?? 1;
}
