import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { packagePath } from '../../src/core/package.js';

export const MAIN = packagePath('dist/cli/main.js');

/** Starts the built command. It sees no proxy and no AWS settings but those in `env`. */
export function start(args, { env = {}, cwd, input } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/proxy$|^AWS_|^THREATWEIR_|^npm_/i.test(name));
  const child = spawn(process.execPath, [MAIN, ...args], {
    cwd,
    env: { ...Object.fromEntries(inherited), AWS_EC2_METADATA_DISABLED: 'true', ...env },
  });
  const running = {
    stdout: '',
    stderr: '',
    ended: once(child, 'close').then(([status]) => ({ status, stdout: running.stdout, stderr: running.stderr })),
    fatalSignal: () => child.signalCode,
    signal: (name) => child.kill(name),
    stop: (name = 'SIGTERM') => (child.kill(name), running.ended),
    logs: () =>
      running.stderr
        .split('\n')
        .slice(0, -1)
        .filter((line) => line.startsWith('{'))
        .map((line) => JSON.parse(line)),
  };
  child.stdin.on('error', () => {}).end(input);
  child.stdout.setEncoding('utf8').on('data', (text) => (running.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (running.stderr += text));
  onTestFinished(async ({ task }) => {
    await running.stop('SIGKILL');
    if (task.result?.state === 'fail') console.log(`threatweir ${args.join(' ')}\n${running.stderr.slice(-3000)}`);
  });
  return running;
}

export const command = (args, options) => start(args, options).ended;
