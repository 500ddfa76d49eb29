// Runs before a sandboxed page. It removes WebRTC, and every way to make a <link>, which can open a
// connection, or a frame, which would have WebRTC again. Lines are joined, so comments stand alone.
(() => {
  "use strict";
  if (!window.trustedTypes) {
    document.write(`<meta http-equiv="Content-Security-Policy" content="script-src 'none'">`);
    return;
  }
  for (const name of Object.getOwnPropertyNames(window)) {
    if (/^(webkit|moz)?RTC|^XSLT|^HTML(Link|I?Frame)Element$/.test(name)) delete window[name];
  }
  // The page can replace any built-in later, so these are taken now.
  const { apply } = Reflect, { exec } = RegExp.prototype, Refusal = TypeError;
  const checked = (pattern, value) => {
    const text = `${value}`;
    if (apply(exec, pattern, [text])) throw new Refusal("A sandboxed page cannot make links or frames.");
    return text;
  };
  // XML can spell a tag with a prefix or an entity.
  const markup = /[<:](link|i?frame)([\s/>]|$)|<!ENTITY/i, tag = /(^|:)(link|i?frame)$/i;
  trustedTypes.createPolicy("default", {
    createHTML: (text) => checked(markup, text),
    // A javascript: address can replace the document with any markup.
    createScript: (text, type, sink) => (sink === "Location href" ? null : text),
  });
  const guard = (owner, name, at, pattern) => {
    const real = owner[name];
    if (!real) return;
    owner[name] = function (...given) {
      if (given.length <= at) throw new Refusal("An argument is missing.");
      if (given[at] !== null) given[at] = checked(pattern, given[at]);
      return apply(real, this, given);
    };
  };
  guard(Document.prototype, "createElement", 0, tag);
  guard(Document.prototype, "createElementNS", 1, tag);
  guard(DOMImplementation.prototype, "createDocument", 1, tag);
  guard(Document, "parseHTML", 0, markup);
  for (const owner of [Element, ShadowRoot]) guard(owner.prototype, "setHTML", 0, markup);
  // These can write a tag in pieces, or make an element by extending it.
  for (const name of ["write", "writeln"]) delete Document.prototype[name];
  const { define } = CustomElementRegistry.prototype;
  CustomElementRegistry.prototype.define = function (name, made) {
    return apply(define, this, [name, made]);
  };
})();
