import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAnyXml, parsePlainXml } from '../../src/api/xml.js';
import { madeOf, outcomeOf, samples } from '../support/property.js';

const text = madeOf(
  'a',
  '1',
  ' ',
  '\n',
  '\t',
  '&amp;',
  '&lt;',
  'lt;',
  '&#233;',
  '&#0;',
  '&#10;',
  '&#9999999;',
  '>',
  ']',
  '"',
  'é😀',
  '\x01',
  '\u00a0',
);
const name = fc.constantFrom('item', 'item', 'a', 'b', 'c', 'constructor', 'x-1.y');
const space = fc.constantFrom('', '', ' ', '\n  ');
const { element } = fc.letrec((tie) => ({
  element: fc
    .tuple(
      name,
      fc.oneof(
        { maxDepth: 4 },
        text,
        fc.array(tie('element'), { maxLength: 3 }).map((all) => all.join('')),
      ),
      space,
    )
    .map(([tag, content, after]) => (content === '' && after ? `<${tag}/>` : `<${tag}>${content}</${tag}>${after}`)),
}));
const document = fc
  .tuple(fc.constantFrom('', '<?xml version="1.0" encoding="UTF-8"?>\n'), element)
  .map((parts) => parts.join(''));
const oddity = fc.constantFrom(
  '<',
  '&',
  '&#65;',
  '\r\n',
  ']]>',
  '<a>',
  '</a>',
  '<a/>',
  '<!-- -->',
  ' x="1"',
  '/',
  'x',
  '<![CDATA[<]]>',
);
const damaged = fc
  .tuple(document, fc.nat(), fc.nat(3), fc.option(oddity))
  .map(
    ([whole, at, cut, added]) =>
      whole.slice(0, at % (whole.length + 1)) + (added ?? '') + whole.slice((at % (whole.length + 1)) + cut),
  );

test.each([
  ['sound', document, 1500],
  ['damaged', damaged, 100],
])('a %s document that the plain reader takes is read as the library reads it', (_, documents, least) => {
  const taken = samples(documents, 2000).filter((xml) => parsePlainXml(xml) !== undefined);
  expect(taken.length).toBeGreaterThan(least);
  for (const xml of taken) expect({ value: parsePlainXml(xml) }, xml).toEqual(outcomeOf(() => parseAnyXml(xml)));
});
