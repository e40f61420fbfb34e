// Runs the commands that a page of the manual shows in its `console` blocks.
import { execFile } from 'node:child_process';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'vitest';
import { packagePath } from '../../src/core/package.js';
import { temporaryDirectory } from './backends.js';

/** Each command with the lines that the page shows below it. */
function examplesIn(page) {
  const blocks = [...readFileSync(packagePath(`docs/${page}`), 'utf8').matchAll(/```console\n([^]*?)```/g)];
  return blocks
    .flatMap(([, block]) =>
      block
        .split(/^\$ /m)
        .slice(1)
        .map((example) => example.trimEnd().split('\n')),
    )
    .map(([command, ...shown]) => ({ command, shown }));
}

/** A shown line stands for any with other figures, ids and spacing. `…` stands for anything. */
function patternOf(line) {
  const words = line
    .trim()
    .split(/(…|\s+|\b[\da-f]{16,}\b|\d[\d.,]*)/)
    .filter(Boolean);
  const parts = words.map((word) =>
    word === '…'
      ? '.*'
      : /^\s/.test(word)
        ? '\\s*'
        : /^[\da-f]{16,}$|^\d/.test(word)
          ? '[\\da-f.,]+'
          : word.replace(/\W/g, '\\$&'),
  );
  return new RegExp(parts.join(''));
}

/** Every command must succeed, and print the lines that are shown. `before` is called with each command first. */
export async function follow(page, { cwd, env, rewrite = (command) => command, before }) {
  const bin = temporaryDirectory();
  symlinkSync(packagePath('dist/cli/main.js'), join(bin, 'threatweir'));
  const examples = examplesIn(page);
  expect(examples.length, page).toBeGreaterThan(3);
  for (const { command, shown } of examples) {
    await before?.(command);
    const options = {
      cwd,
      env: { ...process.env, ...env, PATH: [bin, env.PATH ?? [], process.env.PATH].flat().join(':') },
      maxBuffer: 1e9,
    };
    const { stdout, stderr } = await promisify(execFile)('bash', ['-c', rewrite(command)], options);
    for (const line of shown) expect.soft(stdout + stderr, `${page}: ${command}`).toMatch(patternOf(line));
  }
}
