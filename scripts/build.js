// Compiles src/ into a clean dist/, so that a deleted source file leaves nothing behind in the package.
// With --quick it writes the same JavaScript, but checks no types, writes no declarations, and keeps a dist/ that is up to date.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, readdirSync, rmSync, statSync } from 'node:fs';

const MAIN = 'dist/cli/main.js';
const INPUTS = ['src', 'tsconfig.json', 'package-lock.json', 'scripts/spreads.js', 'scripts/bundle.js'];
const quick = process.argv.includes('--quick');

// Unlike the modification time, the change time cannot be carried over from elsewhere by a copy or a move.
const changed = (path) => statSync(path, { throwIfNoEntry: false })?.ctimeMs ?? 0;

function isUpToDate() {
  // The folders are listed too, since deleting a file changes only its folder.
  const sources = readdirSync('src', { recursive: true }).map((path) => `src/${path}`);
  const built = statSync(MAIN, { throwIfNoEntry: false });
  const isComplete = built && built.mode & 0o100;
  return isComplete && [...INPUTS, ...sources].every((path) => changed(path) < built.mtimeMs);
}

if (!quick || !isUpToDate()) {
  rmSync('dist', { recursive: true, force: true });
  const flags = quick ? ['--noCheck', '--noResolve', '--declaration', 'false'] : [];
  const { status } = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc', ...flags], { stdio: 'inherit' });
  if (status !== 0) process.exit(1);
  cpSync('src/console', 'dist/console', { recursive: true, filter: (path) => !path.endsWith('.ts') });
  await import('./bundle.js');
  // The bundler would undo this.
  await import('./spreads.js');
  chmodSync(MAIN, 0o755);
}
