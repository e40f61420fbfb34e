import { spawn as spawnProcess } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { expect, onTestFinished } from 'vitest';
import { runCommand } from '../../src/cli/program.js';
import { packagePath } from '../../src/core/package.js';
import { isMachineSetting } from './environment.js';

/** The checkout that is being tested. */
export const THIS_BUILD = packagePath('.');

/** Collects what a command prints. `launch` gets the two output streams, and resolves to the exit status. */
function observe(args, launch, end) {
  const into = (name) => new Writable({ decodeStrings: false, write: (text, _, done) => ((running[name] += text), done()) });
  let hasEnded = false;
  const running = {
    stdout: '',
    stderr: '',
    logs: () =>
      running.stderr
        .split('\n')
        .slice(0, -1)
        .filter((line) => line.startsWith('{'))
        .map((line) => JSON.parse(line)),

    /** Resolves to the first line of the log that has this message, and fails if the command ends without one. */
    async logged(message) {
      const find = () => running.logs().find(({ msg }) => msg === message);
      await expect.poll(() => hasEnded || find(), { interval: 20 }).toBeTruthy();
      expect(
        find(),
        `threatweir ${args.join(' ')} ended before it logged ${message}\n${running.stderr.slice(-3000)}`,
      ).toBeDefined();
      return find();
    },

    /** Resolves to what the command printed, and fails unless its exit status is 0. */
    async succeeded() {
      const { status, stdout, stderr } = await running.ended;
      expect(status, `threatweir ${args.join(' ')}\n${stdout.slice(-3000)}\n${stderr.slice(-3000)}`).toBe(0);
      return stdout;
    },
  };
  running.ended = launch(into('stdout'), into('stderr')).then((status) => {
    hasEnded = true;
    return { status, stdout: running.stdout, stderr: running.stderr };
  });
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') console.log(`threatweir ${args.join(' ')}\n${running.stderr.slice(-3000)}`);
    end();
    await running.ended;
  });
  return running;
}

/** Starts a command in this process. `stop` asks it to end, as SIGTERM would. `typed` is input from a terminal. */
export function start(args, { typed, input = typed } = {}) {
  let requestStop;
  const stopping = new Promise((resolve) => (requestStop = resolve));
  const stdin = Readable.from(input ? [Buffer.from(input)] : [], { objectMode: false });
  stdin.isTTY = !!typed;
  const launch = (stdout, stderr) => runCommand(args, { stdin, stdout, stderr, stopRequested: () => stopping });
  const running = observe(args, launch, requestStop);
  running.stop = (signal) => {
    if (signal) throw new Error(`Only a command from spawn() can be sent ${signal}`);
    requestStop();
    return running.ended;
  };
  return running;
}

/**
 * Starts the built command as a process, which takes signals. It sees no proxy and no AWS settings but those in `env`.
 * `build` is the checkout whose command it is, and `nodeArgs` are flags for Node itself.
 */
export function spawn(args, { env = {}, cwd, input, build = THIS_BUILD, nodeArgs = [] } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !isMachineSetting(name));
  const child = spawnProcess(process.execPath, [...nodeArgs, join(build, 'dist/cli/main.js'), ...args], {
    cwd,
    env: { ...Object.fromEntries(inherited), AWS_EC2_METADATA_DISABLED: 'true', ...env },
  });
  child.stdin.on('error', () => {}).end(input);
  async function launch(stdout, stderr) {
    child.stdout.setEncoding('utf8').pipe(stdout);
    child.stderr.setEncoding('utf8').pipe(stderr);
    return (await once(child, 'close'))[0];
  }
  const running = observe(args, launch, () => child.kill('SIGKILL'));
  return Object.assign(running, {
    fatalSignal: () => child.signalCode,
    signal: (name) => child.kill(name),
    stop: (name = 'SIGTERM') => (child.kill(name), running.ended),
  });
}

/** Runs a command to its end: in this process, unless it is given an `env` or a `cwd` of its own. */
export const command = (args, options = {}) => (options.env || options.cwd ? spawn : start)(args, options).ended;
