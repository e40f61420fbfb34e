import { execFileSync, spawnSync } from 'node:child_process';
import { rmSync, statfsSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { sleep } from '../../src/core/retry.js';
import { lane } from './faults.js';

/** Puts `directory` on a small disk of its own. `npm run chaos` provides the mount namespace for that. */
export function mountSmallDisk(directory) {
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=500m', 'chaos', directory]);
  onTestFinished(() => execFileSync('umount', ['--lazy', directory]));
}

/** What the log says when the kernel refuses a write. */
const IN_OBJECTS = /ENOSPC/;
const IN_PGLITE = /No space left on device/;
const IN_WAL = /pg_wal.*No space left on device|does not open/;

const SPARE_BLOCKS = 3;

/** Fills the disk, until the log has shown each of the `refusals`. */
async function whileFull({ config, dice, until, victim }, refusals, meanwhile) {
  const ballast = join(config.data_dir, 'ballast');
  const logged = victim.process.stderr.length;
  writeFileSync(ballast, '');
  // A trickle of room lets pages through the archive and on to PGlite, and makes writes fail halfway.
  function isRefused() {
    const { bavail, bsize } = statfsSync(config.data_dir);
    const length = statSync(ballast).size + (bavail - SPARE_BLOCKS) * bsize;
    spawnSync('fallocate', ['--length', String(length), ballast]);
    if (statSync(ballast).size > length) truncateSync(ballast, length);
    return refusals.every((refusal) => refusal.test(victim.process.stderr.slice(logged)));
  }
  await until(`the log to show ${refusals.join(' and ')}`, isRefused, 100);
  await meanwhile?.();
  await sleep(dice.between(1000, 4000));
  rmSync(ballast);
}

/** A table that cannot grow is an error to Postgres, but a write-ahead log that cannot is a crash. */
async function fillAtEndOfWal(campaign) {
  await campaign.started();
  let crashed = false;
  // Again and again, since a checkpoint may leave spare files at any time.
  async function useUpFiles() {
    for (; !crashed; await sleep(1000))
      await campaign.deployment.sql("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()").catch(() => undefined);
  }
  const full = whileFull(campaign, [IN_WAL], () => ((crashed = true), usingUp)).finally(() => (crashed = true));
  const usingUp = useUpFiles();
  await full;
}

export const DISK_FAULTS = lane({
  'disk full': (campaign) => whileFull(campaign, [IN_OBJECTS, IN_PGLITE]),
  'disk full at the end of a WAL file': fillAtEndOfWal,
  'disk full, and a SIGKILL meanwhile': (campaign) =>
    whileFull(campaign, [IN_OBJECTS], async () => {
      const { victim, until } = campaign;
      await victim.stop('SIGKILL');
      victim.start();
      await until('a start on the full disk', () => /"Started"|will be tried again/.test(victim.process.stderr));
    }),
});
