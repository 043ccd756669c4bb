/** Call it only when a zone's name is needed, since loading `Intl` takes 15 ms. */
export const machineZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone
