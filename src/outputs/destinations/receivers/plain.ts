// A message as plain JSON, for the receivers that have no format of their own.
import type { Tlp } from '../../../records/marking.js';
import { idOf, summaryOf } from '../../formats/format.js';
import { plainFacts, tlpOf } from '../../../intel/indicator.js';
import type { Message } from './receiver.js';

export function plainData(message: Message, tlp: Tlp): object {
  if (message.type === 'finding') return message.finding;
  const { indicator, version, type } = message;
  const head = {
    id: idOf(indicator),
    version,
    active: type === 'indicator',
    type: indicator.subject.type,
    value: indicator.subject.value,
  };
  return {
    ...head,
    description: summaryOf(indicator),
    updated_at: indicator.updated_at,
    ...plainFacts(indicator),
    tlp: tlpOf(indicator, tlp),
  };
}
