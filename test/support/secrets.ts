import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';

/** Writes a file beside the config, as a secret store would, and returns the config's reference to it. */
export function secretFile({ data_dir }, name, text) {
  writeFileSync(join(data_dir, `${name}.new`), `${text}\n`);
  renameSync(join(data_dir, `${name}.new`), join(data_dir, name));
  return `\${file:${name}}`;
}

export const RENEWED = 'Renewed the secrets';
export const REFUSED = 'A new secret was refused, and the old one stays';

/** Makes a change, and waits until `running` has logged `message` for each of these sections since. */
export async function expectAfter(running, change, message, ...sections) {
  const before = running.logs().length;
  await change();
  const logged = () =>
    running
      .logs()
      .slice(before)
      .flatMap(({ msg, section }) => (msg === message ? [section] : []));
  await expect.poll(logged).toEqual(expect.arrayContaining(sections.length > 0 ? sections : [undefined]));
}
