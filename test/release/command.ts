import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';

/** The checkout that is being tested. */
export const THIS_BUILD = fileURLToPath(new URL('../..', import.meta.url));

/** Starts the command of the built checkout in `build`. It inherits no proxy, AWS or threatweir settings. */
export function start(build, args, { env = {}, nodeArgs = [] } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/proxy$|^AWS_|^THREATWEIR_|^npm_/i.test(name));
  const child = spawn(process.execPath, [...nodeArgs, join(build, 'dist/cli/main.js'), ...args], {
    env: { ...Object.fromEntries(inherited), AWS_EC2_METADATA_DISABLED: 'true', ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  const ended = once(child, 'close').then(([status]) => ({ status, ...output }));
  const stop = (signal = 'SIGTERM') => (child.kill(signal), ended);
  onTestFinished(() => stop('SIGKILL'));

  return {
    ended,
    stop,

    /** Resolves to what the command printed, and fails unless its exit status is 0. */
    async succeeded() {
      const { status, stdout, stderr } = await ended;
      expect(status, `${args.join(' ')}\n${stdout.slice(-3000)}\n${stderr.slice(-3000)}`).toBe(0);
      return stdout;
    },

    /** For `run`: resolves to the server's address once the pipeline has started. */
    async started() {
      await expect.poll(() => child.exitCode !== null || output.stderr.includes('"Started"')).toBe(true);
      expect(child.exitCode, output.stderr).toBeNull();
      return /"url":"(.*?)"/.exec(output.stderr)?.[1];
    },
  };
}
