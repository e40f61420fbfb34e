// STIX objects, as other producers write them.
import type { JsonObject } from '../../src/core/json.js';

export const stixId = (type: string, number: number): string =>
  `${type}--00000000-0000-4000-8000-${String(number).padStart(12, '0')}`;
export const onDay = (day: number): string => `2026-01-${String(day).padStart(2, '0')}T00:00:00.000Z`;

export const MARKINGS = {
  white: 'marking-definition--613f2e26-407d-48c7-9eca-b8e91df99dc9',
  green: 'marking-definition--34098fce-860f-48ae-8e50-ebd3cc5e41da',
  amber: 'marking-definition--f88d31f6-486f-44da-b317-01333bde0b82',
  red: 'marking-definition--5e57c739-391a-4eb3-b6be-7d15ca92d5ed',
};

export function stix(type: string, number: number, more: JsonObject = {}): JsonObject {
  return { type, spec_version: '2.1', id: stixId(type, number), created: onDay(1), modified: onDay(1), ...more };
}

/** Unless `more` has a pattern, it is for the domain `dNUMBER.example`. */
export function indicator(number: number, more: JsonObject = {}): JsonObject {
  const pattern = `[domain-name:value = 'd${number}.example']`;
  return stix('indicator', number, { pattern, pattern_type: 'stix', valid_from: onDay(1), ...more });
}

export function indicates(number: number, target: JsonObject, more: JsonObject = {}): JsonObject {
  const ends = { source_ref: stixId('indicator', number), target_ref: target.id as string };
  return stix('relationship', number, { relationship_type: 'indicates', ...ends, ...more });
}
