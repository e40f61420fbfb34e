import { spawn as spawnProcess } from 'node:child_process';
import { once } from 'node:events';
import { Readable, Writable } from 'node:stream';
import { onTestFinished } from 'vitest';
import { runCommand } from '../../src/cli/program.js';
import { packagePath } from '../../src/core/package.js';
import { isMachineSetting } from './environment.js';

export const MAIN = packagePath('dist/cli/main.js');

/** Collects what a command prints. `launch` gets the two output streams, and resolves to the exit status. */
function observe(args, launch, end) {
  const into = (name) => new Writable({ decodeStrings: false, write: (text, _, done) => ((running[name] += text), done()) });
  const running = {
    stdout: '',
    stderr: '',
    logs: () =>
      running.stderr
        .split('\n')
        .slice(0, -1)
        .filter((line) => line.startsWith('{'))
        .map((line) => JSON.parse(line)),
  };
  running.ended = launch(into('stdout'), into('stderr')).then((status) => ({
    status,
    stdout: running.stdout,
    stderr: running.stderr,
  }));
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') console.log(`threatweir ${args.join(' ')}\n${running.stderr.slice(-3000)}`);
    end();
    await running.ended;
  });
  return running;
}

/** Starts a command in this process. `stop` asks it to end, as SIGTERM would. */
export function start(args, { input } = {}) {
  let requestStop;
  const stopping = new Promise((resolve) => (requestStop = resolve));
  const stdin = Readable.from(input ? [Buffer.from(input)] : [], { objectMode: false });
  const launch = (stdout, stderr) => runCommand(args, { stdin, stdout, stderr, stopRequested: () => stopping });
  const running = observe(args, launch, requestStop);
  running.stop = (signal) => {
    if (signal) throw new Error(`Only a command from spawn() can be sent ${signal}`);
    requestStop();
    return running.ended;
  };
  return running;
}

/** Starts the built command as a process, which takes signals. It sees no proxy and no AWS settings but those in `env`. */
export function spawn(args, { env = {}, cwd, input } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !isMachineSetting(name));
  const child = spawnProcess(process.execPath, [MAIN, ...args], {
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
