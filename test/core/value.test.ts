import fc from 'fast-check';
import { expect, test } from 'vitest';
import { hashTypeOf, readHashList } from '../../src/core/hashes.js';
import { normaliseUrl } from '../../src/core/url.js';
import { readValue } from '../../src/core/value.js';
import { forAll, hash, madeOf } from '../support/property.js';

const url = fc.webUrl({
  authoritySettings: { withIPv4: true, withIPv6: true, withPort: true, withUserInfo: true },
  withQueryParameters: true,
  withFragments: true,
});
const nearUrl = fc
  .tuple(
    fc.constantFrom('', 'http://', 'HXXPS://', 'ftp://', 'x://', '//'),
    madeOf(...'aB.:/@?#\\ []%é\0', '\ud83d', '.example', '80', '[.]', '::1', '%41'),
  )
  .map((parts) => parts.join(''));

test('a URL gets the origin that the standard gives it, and keeps the rest as it was written', () =>
  forAll(url.filter(URL.canParse), madeOf(...'aB/.%?#é\\', '%2e', '..'), (written, rest) => {
    const { protocol, host, hostname } = new URL(written);
    const [origin, user = ''] = /^\w+:\/\/([^/?#]*@)?[^/?#]*/.exec(written);
    const shouted = `${protocol.toUpperCase()}//${user}${origin.slice(protocol.length + 2 + user.length).toUpperCase()}`;
    expect(normaliseUrl(`${shouted}/${rest}`)).toEqual({ url: `${protocol}//${user}${host}/${rest}`, host: hostname });
  }));

test('a stored URL is its own normal form', () =>
  forAll(fc.oneof(url, nearUrl), (text) => {
    const stored = normaliseUrl(text);
    expect(normaliseUrl(stored.url)).toEqual(stored);
  }));

test('a URL is found under its stored form, plain or defanged', () =>
  forAll(
    url,
    fc.constantFrom('.', '[.]', '(dot)', ' [.] ', '{.}'),
    fc.constantFrom('http', 'hxxp', 'hXXp'),
    (written, dot, scheme) => {
      const stored = normaliseUrl(written).url;
      expect(readValue(written).forms).toContain(stored);
      expect(readValue(`<${written.replace('http', scheme).replace('://', '[://]').replace('.', dot)}>`)).toEqual({
        type: 'url',
        forms: [stored],
      });
    },
  ));

test('a hash, a host and an address are told apart, however they are wrapped', () => {
  const typed = fc.oneof(
    hash.map((text) => [text, { 32: 'md5', 40: 'sha1', 64: 'sha256' }[text.length], text]),
    fc.domain().map((text) => [text, 'host', text]),
    fc.ipV4().map((text) => [text, 'ip', text]),
    fc
      .ipV6()
      .map((text) => [text, 'ip', new URL(`http://[${text}]`).hostname.slice(1, -1)])
      .filter(([, , form]) => !form.startsWith('::ffff:')),
  );
  return forAll(typed, fc.constantFrom('_', ' _\r', '"_"', '“_”', '\ufeff_\u200b'), ([text, type, form], wrapping) =>
    expect(readValue(wrapping.replace('_', text.toUpperCase()))).toEqual({ type, forms: [form] }),
  );
});

test('whatever is pasted, Postgres can hold its forms', () =>
  forAll(fc.oneof(nearUrl, fc.string({ unit: 'binary' })), (text) =>
    expect((readValue(text)?.forms ?? []).filter((form) => !form || form.includes('\0') || !form.isWellFormed())).toEqual([]),
  ));

test('a list gives each of its hashes once, in order, and none from a comment', () => {
  const entry = fc.tuple(
    hash,
    fc.constantFrom('_', '"_"', "'_'", '“_”', '\u200e_'),
    fc.constantFrom('\n', ' ', '\t', ', ', ';', '\u00a0', `# ${'f'.repeat(32)}\n`),
  );
  return forAll(fc.array(entry), (entries) => {
    const list = entries.map(([text, wrapping, after]) => wrapping.replace('_', text) + after).join('');
    expect(readHashList(list.toUpperCase() + list)).toEqual([...new Set(entries.map(([text]) => text))]);
  });
});

test('a URL reads the same with a space before it, which takes it off the quick path', () =>
  forAll(
    fc.constantFrom('http://', 'https://'),
    madeOf('a', 'example', '.', '.', '-', '1', '0x', 'xn--', 'A', ':80'),
    madeOf('a', '/', '?', '#', '@', '[.]', '(dot)', '\\', '"', "'", '`', '%20', 'http://', 'é'),
    (scheme, host, path) => {
      for (const url of [`${scheme}${host}.example/${path}`, `${scheme}www.${host}/${path}`])
        expect(readValue(url)).toEqual(readValue(` ${url}`));
    },
  ));

test('an invisible character does not join two hashes of a list into a third', () =>
  expect(readHashList(`${'a'.repeat(32)}\u200b${'b'.repeat(32)}`).filter(hashTypeOf)).toEqual([]));
