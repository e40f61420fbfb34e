import { once } from 'node:events';
import { existsSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { describe, Failure } from '../../core/failure.js';
import { packagePath } from '../../core/package.js';
import { sleep } from '../../core/retry.js';
import { createDatabase, QUERY_CANCELED, type DatabasePool, type Session, type Table } from './database.js';
import { tryFileLock } from './file-lock.js';
import { receive, send, type Action, type Reply } from './pglite-channel.js';
import type { OwnerData } from './pglite-thread.js';
import { createCountdown, tryClientLock, watch } from './pglite-watchdog.js';
import { RELEASE_SETTINGS, setStatements } from './settings.js';
import { sqlFailure } from './sql-failure.js';

/** The longest path that a Unix socket may have, on Linux and macOS alike. */
const MAX_SOCKET_PATH = 100;

/** How long another process may take to open the database, crash recovery included. */
const OWNER_TIMEOUT_MS = 120_000;

const RELEASE = setStatements('SESSION', RELEASE_SETTINGS);

const sqlError = (message: string, code: string): Failure => sqlFailure(Object.assign(new Error(message), { code }));

/** Waits for the owner to grant a session. Resolves to undefined if there is no owner, or it disconnects first. */
async function requestSession(address: string, limitMs?: number): Promise<Session | undefined> {
  if (!existsSync(address)) return undefined;
  const socketPath = realpathSync(address);
  const socket = connect(socketPath).on('error', () => undefined);
  const replies = receive<Reply>(socket);
  if ((await replies.next()).done) return undefined;
  let unlock: (() => void) | undefined;

  async function ask(action: Action): Promise<Table> {
    if (limitMs) unlock ??= tryClientLock(socketPath);
    const began = performance.now();
    send(socket, { ...action, limitMs, release: RELEASE });
    const { value: reply } = await replies.next();
    if (!reply && performance.now() - began >= (limitMs ?? Infinity))
      throw sqlError('The statement was ended at its time limit', QUERY_CANCELED);
    if (!reply)
      throw new Failure('unavailable', 'The process that owns the embedded database went away', { remedy: 'Try again.' });
    if (reply.bug) throw reply.bug;
    if (reply.error) throw sqlError(reply.error.message, reply.error.code);
    return reply.table ?? { columns: [], rows: [] };
  }
  return {
    table: (statement, parameters) => ask({ do: 'table', statement, parameters }),
    script: async (statements) => void (await ask({ do: 'script', statements })),
    copy: async (target, rows) => void (await ask({ do: 'copy', target, rows })),
    release() {
      unlock?.();
      socket.destroy();
    },
  };
}

/** Where the owner listens: at `address` itself, or at a shorter path that `address` links to. */
function listeningPath(address: string): string {
  rmSync(address, { force: true });
  if (Buffer.byteLength(address) <= MAX_SOCKET_PATH) return address;
  const short = join(mkdtempSync(join(tmpdir(), 'threatweir-')), 'socket');
  symlinkSync(short, address);
  return short;
}

interface Ownership {
  listening: Promise<unknown>;
  release(): Promise<void>;
}

function tryToOwn(dataDir: string, address: string): Ownership | undefined {
  const unlock = tryFileLock(join(dataDir, 'postgres.lock'));
  if (!unlock) return undefined;
  const workerData: OwnerData = {
    directory: join(dataDir, 'postgres'),
    socketPath: listeningPath(address),
    countdown: createCountdown(),
  };
  const thread = new Worker(packagePath('dist/backends/database/pglite-thread.js'), { workerData, execArgv: [] });
  const stopWatching = watch(workerData.countdown, workerData.socketPath, () => void thread.terminate());
  // When the thread exits, the lock is released, and the next session starts another thread.
  const exited = new Promise((resolve) => thread.on('error', () => undefined).once('exit', resolve)).then(() => {
    stopWatching();
    if (workerData.socketPath !== address) rmSync(dirname(workerData.socketPath), { recursive: true, force: true });
    unlock();
  });
  function throwOpenFailure(cause: unknown): never {
    throw new Failure('unavailable', `The embedded database in ${workerData.directory} does not open: ${describe(cause)}`, {
      remedy: 'Check that the disk has room, and that the directory is writable.',
      cause,
    });
  }
  return {
    listening: once(thread, 'message').then(
      ([message]) => message === 'listening' || throwOpenFailure(message),
      throwOpenFailure,
    ),
    release: () => {
      thread.postMessage('close');
      return exited;
    },
  };
}

/** The first process to need the database owns it and serves the others. When it ends, the next one takes over. `dataDir` must exist. */
export function openPglite(dataDir: string): DatabasePool {
  const address = join(dataDir, 'postgres.sock');
  let ownership: Ownership | undefined;
  let closed = false;

  async function session(limitMs?: number): Promise<Session> {
    for (const began = performance.now(); !closed && performance.now() - began < OWNER_TIMEOUT_MS;) {
      const granted = await requestSession(address, limitMs);
      if (granted) return granted;
      const acquired = closed ? undefined : tryToOwn(dataDir, address);
      ownership = acquired ?? ownership;
      await (acquired?.listening ?? sleep(50));
    }
    throw new Failure(
      'unavailable',
      `The embedded database in ${dataDir} ${closed ? 'is closed' : 'is held by a process that does not answer'}`,
    );
  }

  return createDatabase(session, async () => {
    closed = true;
    await ownership?.release();
  });
}
