import { z } from 'zod';

/** The markings of the Traffic Light Protocol, from the least strict to the most. */
export const TLPS = ['CLEAR', 'GREEN', 'AMBER', 'AMBER+STRICT', 'RED'] as const;
export type Tlp = (typeof TLPS)[number];

/** Reads a marking such as `tlp:amber` or `WHITE`. */
export function readTlp(text: string): Tlp | undefined {
  const name = text
    .trim()
    .toUpperCase()
    .replace(/^TLP[: ]/, '')
    .replace('WHITE', 'CLEAR');
  return TLPS.find((tlp) => tlp === name);
}

export const strictest = (...markings: (Tlp | null | undefined)[]): Tlp | undefined =>
  TLPS.findLast((tlp) => markings.includes(tlp));

export const tlpOption = z.string().transform(readTlp).pipe(z.enum(TLPS));

/** The ids of STIX's predefined TLP markings. STIX lacks AMBER+STRICT, so that id is from OASIS's TLP 2.0 extension. */
export const STIX_MARKINGS: Record<Tlp, string> = {
  CLEAR: '613f2e26-407d-48c7-9eca-b8e91df99dc9',
  GREEN: '34098fce-860f-48ae-8e50-ebd3cc5e41da',
  AMBER: 'f88d31f6-486f-44da-b317-01333bde0b82',
  'AMBER+STRICT': '939a9414-2ddd-4d32-a0cd-375ea402b003',
  RED: '5e57c739-391a-4eb3-b6be-7d15ca92d5ed',
};
