;;; tracelint.el --- tracelint for Eglot  -*- lexical-binding: t -*-

;; Load this from your init file, then run M-x eglot in a profile.
;; Eglot runs one server for each mode: add `python-mode' below to see findings
;; on Python lines, in place of your Python server.
;; `:trusted t' runs the Python rules of every project that you open.
(with-eval-after-load 'eglot
  (add-to-list 'eglot-server-programs
               '((js-json-mode json-ts-mode json-mode text-mode conf-toml-mode)
                 "tracelint" "server" :initializationOptions (:trusted :json-false))))

;; Emacs 28 opens JSON as JavaScript.
(unless (fboundp 'js-json-mode)
  (define-derived-mode js-json-mode js-mode "JSON")
  (add-to-list 'auto-mode-alist '("\\.json\\'" . js-json-mode)))
