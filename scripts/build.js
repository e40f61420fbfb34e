// Compiles src/ into a clean dist/, so that a deleted source file leaves nothing behind in the package.
import { spawnSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
const { status } = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
if (status !== 0) process.exit(1);
chmodSync('dist/cli/main.js', 0o755);
