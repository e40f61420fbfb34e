import fc from 'fast-check';
import { expect, test } from 'vitest';
import { canonicalise, compareUrls, nearKeys, urlKey } from '../../src/core/url-key.js';
import { keysToSeek, knownUrls, similarAmong } from '../../src/intel/url-keys.js';
import { forAll, madeOf } from '../support/property.js';

const spelled = (url) => {
  const { scheme, host, port, path, query } = canonicalise(url);
  return `${scheme}://${host}${port}${path}${query}`;
};
const compared = (seen, known) => compareUrls(canonicalise(seen), canonicalise(known));

// Google's examples for Safe Browsing, from https://developers.google.com/safe-browsing/v4/urls-hashing (CC BY 4.0).
// The one with the bytes 01 and 80 is given escaped, since 80 alone is not UTF-8. One URL alone is canonical already.
const SAFE_BROWSING = [
  ['http://host/%25%32%35', 'http://host/%25'],
  ['http://host/%25%32%35%25%32%35', 'http://host/%25%25'],
  ['http://host/%2525252525252525', 'http://host/%25'],
  ['http://host/asdf%25%32%35asd', 'http://host/asdf%25asd'],
  ['http://host/%%%25%32%35asd%%', 'http://host/%25%25%25asd%25%25'],
  ['http://www.google.com/'],
  [
    'http://%31%36%38%2e%31%38%38%2e%39%39%2e%32%36/%2E%73%65%63%75%72%65/%77%77%77%2E%65%62%61%79%2E%63%6F%6D/',
    'http://168.188.99.26/.secure/www.ebay.com/',
  ],
  ['http://195.127.0.11/uploads/%20%20%20%20/.verify/.eBaysecure=updateuserdataxplimnbqmn-xplmvalidateinfoswqpcmlx=hgplmcx/'],
  [
    'http://host%23.com/%257Ea%2521b%2540c%2523d%2524e%25f%255E00%252611%252A22%252833%252944_55%252B',
    'http://host%23.com/~a!b@c%23d$e%25f^00&11*22(33)44_55+',
  ],
  ['http://3279880203/blah', 'http://195.127.0.11/blah'],
  ['http://www.google.com/blah/..', 'http://www.google.com/'],
  ['www.google.com/', 'http://www.google.com/'],
  ['www.google.com', 'http://www.google.com/'],
  ['http://www.evil.com/blah#frag', 'http://www.evil.com/blah'],
  ['http://www.GOOgle.com/', 'http://www.google.com/'],
  ['http://www.google.com.../', 'http://www.google.com/'],
  ['http://www.google.com/foo\tbar\rbaz\n2', 'http://www.google.com/foobarbaz2'],
  ['http://www.google.com/q?'],
  ['http://www.google.com/q?r?'],
  ['http://www.google.com/q?r?s'],
  ['http://evil.com/foo#bar#baz', 'http://evil.com/foo'],
  ['http://evil.com/foo;'],
  ['http://evil.com/foo?bar;'],
  ['http://%01%80.com/'],
  ['http://notrailingslash.com', 'http://notrailingslash.com/'],
  ['  http://www.google.com/  ', 'http://www.google.com/'],
  ['http:// leadingspace.com/', 'http://%20leadingspace.com/'],
  ['http://%20leadingspace.com/'],
  ['%20leadingspace.com/', 'http://%20leadingspace.com/'],
  ['https://www.securesite.com/'],
  ['http://host.com/ab%23cd'],
  ['http://host.com//twoslashes?more//slashes', 'http://host.com/twoslashes?more//slashes'],
];

test("Safe Browsing's examples come out as published, except that a port is kept", () => {
  expect(SAFE_BROWSING.map(([given]) => spelled(given))).toEqual(SAFE_BROWSING.map(([given, wanted = given]) => wanted));
  expect(spelled('http://www.gotaport.com:1234/')).toBe('http://www.gotaport.com:1234/');
});

test.each([
  ['exact', ['http://u:p@EVIL.example.:80/x/../a/./%62?id=%37&k=x#top']],
  ['near', ['https://evil.example/a/b?id=7&k=x', 'http://evil.example/a/b/?id=7&k=x', 'http://evil.example/a/b?utm=1&k=x&id=7']],
  [
    undefined,
    [
      ...['notevil.example', 'evil.example.org', 'www.evil.example', 'evil.example:81', 'evil.example@other.example'].map(
        (host) => `http://${host}/a/b?id=7&k=x`,
      ),
      ...[
        '/A/b?id=7&k=x',
        '/a%2Fb?id=7&k=x',
        '/a/b%3Fid=7&k=x',
        '/a/b?id=7%26k=x',
        '/a/b?id=7',
        '/a/b?id=77&k=x',
        '/a/b',
        '/a/bc?id=7&k=x',
      ].map((rest) => `http://evil.example${rest}`),
      'ftp://evil.example/a/b?id=7&k=x',
    ],
  ],
])('these compare as %s', (level, urls) => {
  expect(urls.filter((url) => compared(url, 'http://evil.example/a/b?id=7&k=x') !== level)).toEqual([]);
});

const url = madeOf(...'ab/.?&=#é ', '%2f', '%3f', '%26', '+', '%61', '%25', '..').map((rest) => `http://h.example/${rest}`);

test('a canonical URL stays as it is, and the keys find every URL that compares as the same or near', () =>
  forAll(url, fc.constantFrom('', '/', '&b=1', '?long=parameter', '/?a', '#x'), (known, more) => {
    expect(spelled(spelled(known))).toBe(spelled(known));
    const [seen, key] = [canonicalise(known + more), urlKey(canonicalise(known))];
    const level = compared(known + more, known);
    if (level) expect(level === 'exact' ? [urlKey(seen)] : nearKeys(seen)).toContain(key);
  }));

function levelInLog(seen, known, near = false) {
  const given = `http://evil.example${seen}`;
  return similarAmong(knownUrls([`http://evil.example${known}`]), { given, keys: keysToSeek(given, near) }, near)[0]?.level;
}

test.each([
  ['/get?k=QQ%3D%3D', '/get?k=QQ=='],
  ['/get?k=a%26b%3Dlonger-than-all&n=1', '/get?k=a&b=longer-than-all&n=1'],
  ['/get?k=a%2bb+c', '/get?k=a+b+c'],
  ['/get?k=a%2bb+c', '/get?k=a+b c'],
  ['/get?k=a%23b', '/get?k=a#b'],
  ['/get?k=a%0Ab%3D#top', '/get?k=a\nb='],
  ['/go/http%3A%2F%2Fa.example%2F', '/go/http://a.example/'],
  ['/a%3Fb=c/?d=e', '/a?b=c/?d=e'],
  ['/a%23b%20c', '/a#b c'],
  ['/a%2Fb?k=%3D', '/a/b?k=%3D'],
])('%s is the same as a log that has decoded it to %s', (known, seen) => expect(levelInLog(seen, known)).toBe('exact'));

test.each([
  ['/get?k=QQ==', '/get?k=QQ%3D%3D'],
  ['/a/b', '/a%2Fb'],
  ['/get?k=a+b', '/get?k=a%2Bb'],
  ['/get?k=a+b', '/get?k=a%20b'],
  ['/a+b', '/a b'],
  ['/a%23b', '/a'],
  ['/a%2F..%2Fb', '/b'],
  ['/get?k=QQ%3D%3D', '/get?k=QQ=%3D'],
])('%s is not %s', (known, seen) => expect(levelInLog(seen, known)).toBeUndefined());

test('a decoded URL that adds a parameter is near', () => {
  expect([false, true].map((near) => levelInLog('/get?k=QQ==&utm=1', '/get?k=QQ%3D%3D', near))).toEqual([undefined, 'near']);
});
