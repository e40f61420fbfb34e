// Preloaded into a process and its threads, this keeps in SYNCED_DISK what a disk is bound to keep: each file's bytes and each
// directory's entries, as they were at their last fsync. As on Linux's file systems, which Postgres counts on, a file's fsync also
// keeps the file's own entry in its directory.
const fs = process.getBuiltinModule('node:fs');
const { syncBuiltinESMExports } = process.getBuiltinModule('node:module');
const { basename, dirname, join } = process.getBuiltinModule('node:path');

/** An inode's number may be used again, so its time of birth is part of its name. */
function nameOf(stats) {
  return `${stats.isDirectory() ? 'directory' : 'file'}-${stats.ino}-${stats.birthtimeNs}`;
}

function entriesOf(directory) {
  return fs.readdirSync(directory).flatMap((entry) => {
    const stats = fs.lstatSync(join(directory, entry), { bigint: true, throwIfNoEntry: false });
    return stats ? [[entry, nameOf(stats)]] : [];
  });
}

const keptEntries = (kept) => (fs.existsSync(kept) ? JSON.parse(fs.readFileSync(kept, 'utf8')) : {});

/** `write` makes what is kept of the file or directory at `path`. A kill leaves either the old state or the new one. */
function replace(path, write) {
  const kept = join(process.env.SYNCED_DISK, nameOf(fs.statSync(path, { bigint: true })));
  write(`${kept}.part`, kept);
  fs.renameSync(`${kept}.part`, kept);
}

function keep(descriptor) {
  const [source, stats] = [`/proc/self/fd/${descriptor}`, fs.fstatSync(descriptor, { bigint: true })];
  if (stats.isDirectory())
    return replace(source, (to) => fs.writeFileSync(to, JSON.stringify(Object.fromEntries(entriesOf(source)))));
  replace(source, (to) => fs.copyFileSync(source, to));
  const path = fs.readlinkSync(source);
  replace(dirname(path), (to, kept) =>
    fs.writeFileSync(to, JSON.stringify({ ...keptEntries(kept), [basename(path)]: nameOf(stats) })),
  );
}

/** Makes at `to` what is left of the directory `from` if the power fails, and all that was not synced is lost. */
exports.afterPowerLoss = function (disk, from, to) {
  function restore(name, path) {
    const kept = join(disk, name);
    if (name.startsWith('file')) return fs.writeFileSync(path, fs.existsSync(kept) ? fs.readFileSync(kept) : '');
    fs.mkdirSync(path, { recursive: true, mode: 0o700 });
    for (const [entry, child] of Object.entries(keptEntries(kept))) restore(child, join(path, entry));
  }
  restore(nameOf(fs.statSync(from, { bigint: true })), to);
};

if (process.env.SYNCED_DISK) {
  const { open } = fs.promises;
  fs.fsyncSync = keep;
  fs.promises.open = async (...args) => {
    const file = await open(...args);
    return Object.assign(file, { sync: async () => keep(file.fd) });
  };
  syncBuiltinESMExports();
}
