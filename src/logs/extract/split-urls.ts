// Joins a URL that a log has split over several fields. A new way of splitting is one more entry in `SPLITS`.

/**
 * The names of the fields, with spaces between alternatives. Letter case and punctuation do not count. The names in an event may
 * share a prefix, so `host` with `uri` also stands for `request.host` with `request.uri`.
 */
interface Split {
  path: string;
  host: string;
  /** Is taken for the host if there is none. */
  address?: string;
  query?: string;
  port?: string;
  scheme?: string;
}

/** The first that has a host is used. */
const SPLITS: Record<string, Split> = {
  // `dest_port` is no use here: in the event of a downloaded file it is the client's port.
  Suricata: { path: 'http.url', host: 'http.hostname', address: 'dest_ip', port: 'http.http_port' },
  ECS: {
    path: 'url.path url.original url.full',
    host: 'url.domain url.hostname url.host destination.domain server.domain server.address',
    address: 'destination.ip',
    query: 'url.query url.query_string',
    port: 'url.port destination.port server.port',
    scheme: 'url.scheme network.protocol',
  },
  W3C: {
    path: 'cs-uri-stem cs-uri-path cs-uri',
    host: 'cs-host cs-uri-host x-host-header r-host',
    address: 's-ip',
    query: 'cs-uri-query',
    port: 'cs-uri-port r-port s-port',
    scheme: 'cs-uri-scheme cs-protocol',
  },
  CEF: {
    path: 'request requestUrl',
    host: 'dhost destinationHostName destinationDnsDomain',
    address: 'dst destinationIp',
    port: 'dpt destinationPort',
    scheme: 'app applicationProtocol',
  },
  SonicWall: { path: 'arg', host: 'dstname' },
  Wireshark: { path: 'http.request.uri', host: 'http.host', port: 'tcp.dstport' },
  'Zeek, LEEF, firewalls and proxies': {
    path: 'uri url path request resource uri_path url_path request_uri request_url request_path http_uri http_url http_path',
    host: 'host hostname domain site fqdn authority dhost dest dest_host dst_host dst_name url_host url_domain http_host request_host server_name vhost',
    address: 'id.resp_h dest_ip dst_ip dst',
    query: 'query args uri_query url_query query_string request_query',
    port: 'id.resp_p dest_port dst_port destination_port dpt server_port port',
    scheme: 'scheme protocol proto service',
  },
};

const MAX_CACHED = 10_000;

/** A log has few names, and has them on every line. */
function cached<T>(compute: (name: string) => T): (name: string) => T {
  const known = new Map<string, T>();
  return (name) => {
    if (known.size >= MAX_CACHED) known.clear();
    if (!known.has(name)) known.set(name, compute(name));
    return known.get(name) as T;
  };
}

/** Log Analytics adds a letter for the type to each name. */
export const plainName = cached((name) => name.toLowerCase().replace(/_[sd]$|[^a-z\d]/g, ''));

/** The plain names of each part of each split. */
const NAMES = Object.values(SPLITS).map((split): Partial<Record<keyof Split, string[]>> =>
  Object.fromEntries(Object.entries<string>({ ...split }).map(([part, names]) => [part, names.split(' ').map(plainName)])),
);

/** The splits in which a field of this name is the path, each with the prefix that the name has. */
const splitsWithPath = cached((field) => {
  const name = plainName(field);
  return NAMES.flatMap((names) =>
    (names.path ?? []).flatMap((path) => (name.endsWith(path) ? { names, prefix: name.slice(0, -path.length) } : [])),
  );
});

const UNSET = /^(?:-|\(empty\)|)$/;

/** The URLs of which the field with this name and value is the path. `event` gives the other fields by their `plainName`. */
export function joinUrl(field: string, path: string, event: () => Map<string, string>): string[] {
  const splits = splitsWithPath(field);
  const valuesOf = (names: string[] = [], ...prefixes: string[]): string[] =>
    prefixes.flatMap((prefix) => names.map((name) => event().get(prefix + name) ?? '')).filter((value) => !UNSET.test(value));
  for (const part of ['host', 'address'] as const) {
    for (const { names, prefix } of splits) {
      const hosts = valuesOf(names[part], prefix);
      if (hosts.length === 0) continue;
      const port = valuesOf(names.port, prefix, '').find((value) => /^[1-9]\d{0,4}$/.test(value));
      const named = valuesOf(names.scheme, prefix, '').find((value) => /^https?$/i.test(value));
      const scheme = port === '443' && !named ? 'https' : port === '80' && !named ? 'http' : named?.toLowerCase();
      const [query] = path.includes('?') ? [] : valuesOf(names.query, prefix);
      const isOwnPort = port === (scheme === 'https' ? '443' : '80');
      return hosts.map((host) => {
        const authority = !port || isOwnPort || /:\d+$/.test(host) ? host : `${host}:${port}`;
        return `${scheme ? `${scheme}://` : ''}${authority}${path}${query ? `?${query.replace(/^\?/, '')}` : ''}`;
      });
    }
  }
  return [];
}
