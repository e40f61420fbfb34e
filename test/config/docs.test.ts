import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { choiceOf, choicesOf, keysOf, outlineOf } from '../../src/config/outline.js';
import { configSchema } from '../../src/config/schema.js';
import { KINDS } from '../../src/records/index.js';

/** The keys that all the forms share come first, and then each form's own, under the value that chooses it. */
function formRows(outline, path) {
  const [forms, choice] = [outline.oneOf, choiceOf(outline)];
  const isShared = (name) => forms.every((form) => form.properties[name]?.description === forms[0].properties[name]?.description);
  const part = (form, keeps) => ({
    ...form,
    properties: Object.fromEntries(Object.entries(form.properties).filter(([name]) => name !== choice && keeps(name))),
  });
  const choices = forms.map((form) => choicesOf(form, choice));
  return [
    `| \`${path}.${choice}\` | required | One of ${choices
      .flat()
      .map((one) => `\`${one}\``)
      .join(', ')}. |`,
    ...referenceRows(part(forms[0], isShared), `${path}.`),
    ...forms.flatMap((form, index) =>
      referenceRows(
        part(form, (name) => !isShared(name)),
        `${path.replace('[]', '')}[${choices[index].join(', ')}].`,
      ),
    ),
  ];
}

function referenceRows(outline, prefix) {
  return Object.entries(keysOf(outline)).flatMap(([name, child]) => {
    const given =
      typeof child.default === 'object' || child.default === undefined || child.default === '' ? '' : `\`${child.default}\``;
    const row = `| \`${prefix}${name}\` | ${outline.required?.includes(name) ? 'required' : given} | ${child.description ?? ''} |`;
    if (child.items?.oneOf) return [row, ...formRows(child.items, `${prefix}${name}[]`)];
    if (child.oneOf) return [row, ...formRows(child, prefix + name)];
    if (child.items) return [row, ...referenceRows(child.items, `${prefix}${name}[].`)];
    // The forms of an option such as kafka.ssl are told in its own row.
    return [row, ...(child.anyOf ? [] : referenceRows(child, `${prefix}${name}.`))];
  });
}

// `npm run docs` writes the file.
test('the reference of the config keys is the one that the schema gives', async () => {
  const page = [
    '# Config keys',
    '',
    'Generated from the schema by `npm run docs`. [Configuration](configuration.md) explains the file.',
    'A key is "required" only if its section is present.',
    '',
    '| Key | Default | Meaning |',
    '|---|---|---|',
    ...referenceRows(outlineOf(configSchema), ''),
    '',
  ];
  await expect(page.join('\n')).toMatchFileSnapshot('../../docs/config-keys.md');
});

test('the data model names every column of every record kind', () => {
  const page = readFileSync('docs/data-model.md', 'utf8');
  const names = KINDS.flatMap(({ name, table, columns }) => [name, table, ...Object.keys(columns)]);
  expect(names.filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
});
