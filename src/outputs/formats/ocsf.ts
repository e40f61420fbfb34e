// The class OSINT Inventory Info of OCSF 1.8.
import { VERSION } from '../../core/package.js';
import { hashesOf, idOf, PROVIDER, summaryOf, unlessEmpty, type Exported, type RenderOptions } from './format.js';

const [HASH, URL_TYPE] = [4, 5];

const msOf = (time: string | null): number | undefined => (time === null ? undefined : Date.parse(time));

export function ocsfEvent(indicator: Exported, { tlp, now, type }: RenderOptions): object {
  const { verdict, url, families, actors, cves, first_seen, last_seen, active_until } = indicator;
  const malicious = verdict === 'malicious';
  const common = {
    desc: summaryOf(indicator),
    confidence_id: malicious ? 3 : 2,
    tlp: tlp.replace('+', ' '),
    vendor_name: PROVIDER,
    labels: [verdict, ...families],
    created_time: msOf(first_seen),
    modified_time: msOf(last_seen),
    expiration_time: msOf(active_until),
    malware: unlessEmpty(families.map((name) => ({ name, classification_ids: [0] }))),
    threat_actor: actors[0] && { name: actors[0] },
    vulnerabilities: unlessEmpty(cves.map((uid) => ({ cve: { uid } }))),
  };
  return {
    category_uid: 5,
    class_uid: 5021,
    activity_id: 2,
    type_uid: 502102,
    severity_id: malicious ? 4 : 3,
    time: msOf(now),
    metadata: { version: '1.8.0', uid: idOf(indicator), product: { name: PROVIDER, vendor_name: PROVIDER, version: VERSION } },
    osint:
      url === null
        ? hashesOf(indicator, type).map(({ type: name, hash: value }) => ({ type_id: HASH, value, name, ...common }))
        : [{ type_id: URL_TYPE, value: url, ...common }],
  };
}
