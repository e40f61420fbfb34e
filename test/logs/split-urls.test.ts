import { expect, test } from 'vitest';
import { Search } from '../../src/logs/extract/search.js';
import { openReader } from '../../src/logs/readers/index.js';

/** The URLs in an event, which is an object or a line. */
function urlsIn(event, search = new Search([], false)) {
  const [format, text] = typeof event === 'string' ? ['lines', event] : ['ndjson', JSON.stringify(event)];
  const { finds } = openReader(format, { search, tlp: 'AMBER' }, text).read(text, 0, true);
  return [...new Set(finds.filter(({ type }) => type === 'url').map((find) => find.text))];
}

const [HOST, PATH, OTHER] = ['bad.example', '/get/a.exe', 'other.example'];
const [SERVER, CLIENT] = ['203.0.113.5', '192.0.2.7'];
const LINE = `GET ${PATH} HTTP/1.1`;
const ACCESS = `- ann.lee [01/Dec/2026:10:00:00 +0000] "${LINE}" 200 17 "${OTHER}" "curl/8"`;
const RAW = `${LINE}\r\nReferer: /?host=${OTHER}\r\nHost: ${HOST}\r\n\r\n`;

const JOINED = {
  [HOST + PATH]: [
    // The host is among headers.
    ...[
      [
        { name: 'Origin', value: OTHER },
        { name: 'Host', value: HOST },
        { name: 'Via', value: OTHER },
      ],
      [
        { value: OTHER, name: 'Origin' },
        { value: HOST, name: 'host' },
        { value: OTHER, name: 'Via' },
      ],
      [{ key: ':authority', values: [HOST] }],
      [['Host', HOST]],
      ['Accept: a', `Host: ${HOST}`],
      ['Accept', 'a', 'Host', HOST],
      { Host: [HOST] },
      `Accept: a\r\nHost: ${HOST}\r\n`,
      `[{name=Host, value=${HOST}}, {name=Via, value=${OTHER}}]`,
    ].map((headers) => ({ host: 'sensor.example', dest_port: 8080, httpRequest: { clientIp: CLIENT, headers, uri: PATH } })),
    // The fields have other names.
    { FetchServer: HOST, FetchPath: PATH.slice(1), host: OTHER },
    { fetchserver: HOST, fetchpath: PATH },
    { ':authority': HOST, ':path': PATH, upstream_host: `${SERVER}:81` },
    { 'http.host': HOST, 'http.target': PATH },
    { website: HOST, page: PATH },
    { contacted_domain: HOST, referer_domain: OTHER, src_host: OTHER, uri: PATH },
    { url: HOST, obj: PATH, 'destination-address': SERVER },
    { host: HOST, requests: [{ path: PATH }] },
    { _path: 'http', host: HOST, uri: PATH, 'id.resp_h': SERVER },
    { ClientRequestHost: HOST, ClientRequestURI: PATH, ClientRefererHost: OTHER, ClientIP: CLIENT, ClientPort: 50000 },
    { host: { name: OTHER }, url: { domain: HOST, path: PATH }, source: { domain: OTHER }, file: { path: '/tmp/a' } },
    { host: HOST, uri: PATH, redirect_uri: '/login', remote_host: OTHER, remote_port: 50000 },
    `kind=waf host=${CLIENT} server=${HOST} url=${PATH}`,
    // The path is in a request line.
    { request: LINE, http_host: HOST, remote_addr: CLIENT },
    { first_line: `GET ${PATH}`, vhost: HOST },
    { payload: RAW },
    `unit_hostname="${OTHER}",dest_ip="${SERVER}",uri="${PATH}",request="${RAW.replaceAll('\r\n', '\\r\\n')}"`,
    `Dec  1 10:00:00 ${OTHER} ids: ${RAW.replaceAll('\r\n', '#015#012')}`,
    `2026/12/01 10:00:00 [error] 1#0: no, client: ${CLIENT}, server: ${OTHER}, request: "${LINE}", host: "${HOST}"`,
    `[error] [client ${CLIENT}] Denied. [hostname "${HOST}"] [uri "${PATH}"]`,
    `${HOST} client.example ${ACCESS}`,
    `2026-12-01T10:00:00Z ${CLIENT} ${HOST} GET ${PATH} 200`,
    `client.example GET ${HOST} ${PATH} 200`,
    `Dec  1 10:00:00 sensor.example nginx: client.example ${ACCESS} "${CLIENT}" "${HOST}"`,
    `${CLIENT} ${ACCESS} host=${HOST} from=${OTHER}`,
    `Dec  1 10:00:00 sensor.example haproxy[1]: ${CLIENT}:50000 [01/Dec/2026:10:00:00.000] in out/a 200 {${HOST}|} "${LINE}"`,
  ],
  [`https://${HOST}${PATH}`]: [
    `${HOST}:443 ${CLIENT} ${ACCESS}`,
    { transaction: { host_port: 443, client_port: 50000, request: { uri: PATH, headers: { Host: HOST } } } },
  ],
  [`${HOST}${PATH}?a=1`]: [{ host: HOST, path: PATH, uri: `${PATH}?a=1` }],
  [`https://${HOST},https://${HOST}${PATH}`]: [{ base_url: `https://${HOST}`, path: PATH }],
  [SERVER + PATH]: [`%ASA-5-304001: ${CLIENT} Accessed URL ${SERVER}:${PATH}`],
  [`${HOST}/a.exe`]: [{ host: HOST, path: 'a.exe' }],
  [`${SERVER}:81${PATH}`]: [
    { src_ip: CLIENT, src_port: 50000, dest_ip: SERVER, dest_port: 81, host: 'sensor', http: { url: PATH } },
    { direction: 'to_client', src_ip: SERVER, src_port: 81, dest_ip: CLIENT, dest_port: 50000, http: { url: PATH } },
    { destination: { ip: SERVER, port: 81 }, source: { ip: CLIENT, port: 50000 }, url: { path: PATH } },
    { 's-ip': SERVER, 's-port': 81, 'c-ip': CLIENT, 'cs-host': '-', 'cs-uri-stem': PATH },
    { dst_endpoint: { ip: SERVER, port: 81 }, src_endpoint: { ip: CLIENT }, http_request: { url: { path: PATH } } },
    `srcip=${CLIENT} dstip=${SERVER} dstport=81 url="${PATH}"`,
    `[2026-12-01T10:00:00Z] "${LINE}" 200 - 0 1 2 3 "${CLIENT}" "curl" "01234567-0123-0123-0123-0123456789ab" "${SERVER}:81" "-"`,
  ],
  [`[2001:db8::5]:81${PATH}`]: [{ 'id.resp_h': '2001:db8::5', 'id.resp_p': 81, uri: PATH }],
};

test.each(Object.entries(JOINED))('these give %s and no other URL', (url, events) => {
  expect(events.map((event) => [event, urlsIn(event)]).filter(([, urls]) => urls.join() !== url)).toEqual([]);
});

test('a path is not joined to a client, a referrer or a sensor, nor a file to a host', () => {
  const events = [
    `client.example ${ACCESS}`,
    `<14>1 2026-12-01T10:00:00Z sensor.example web - - - ${CLIENT} ${ACCESS} "${CLIENT}"`,
    { client_host: OTHER, referrer_host: OTHER, user_domain: OTHER, shost: OTHER, ip: CLIENT, uri: '/' },
    { host: HOST, file: { path: PATH }, image_path: PATH },
    { host: HOST, uri: `${HOST}:443`, method: 'CONNECT' },
    { host: HOST, url: HOST },
    `server=- sourceip=${CLIENT} host=${CLIENT} url=/`,
    { host: HOST, path: 'C:\\a.exe' },
    { host: 'two words.example', uri: PATH, dest_port: 80 },
  ];
  expect(events.filter((event) => urlsIn(event).length > 0)).toEqual([]);
});

test('a plus sign in a path of IIS may be a space', () => {
  expect(urlsIn({ 'cs-host': HOST, 'cs-uri-stem': '/a+b' })).toEqual([`${HOST}/a+b`, `${HOST}/a%20b`]);
});

test.each([[[]], [['note']]])('the fields of a URL can be named, with the searched fields %j', (named) => {
  const search = new Search(named, false, undefined, ['A.Where', 'a.what', 'n', 'how', 'q', 'missing']);
  const event = { a: { where: HOST, WHAT: 'a' }, n: 81, how: 'HTTPS', q: 'k=1', host: OTHER, note: '' };
  expect(urlsIn(event, search)).toEqual([`https://${HOST}:81/a?k=1`]);
  expect([...search.unseen]).toEqual(['missing']);
  expect(urlsIn(`a.where=${HOST} a.what="${LINE}"`, search)).toEqual([HOST + PATH]);
  expect(urlsIn({ a: [{ where: HOST, what: PATH }] }, search)).toEqual([HOST + PATH]);
});

test.each([
  ['request lines', 'GET /a '.repeat(20_000)],
  ['names', `x "${LINE}" ${'a.'.repeat(120_000)}`],
  ['headers', `${LINE} ${'host: "'.repeat(20_000)}`],
  ['fields', Object.fromEntries(Array.from({ length: 2000 }, (_, n) => [`k${n}`, { host: HOST, uri: '/' }]))],
])('many %s take time in proportion', (_, event) => {
  const start = process.cpuUsage();
  urlsIn(event);
  expect(process.cpuUsage(start).user).toBeLessThan(3_000_000);
});
