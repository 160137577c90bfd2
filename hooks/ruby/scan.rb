# frozen_string_literal: true

module PgtangleHooks
  # The extension of `pgtangle scan`: identifies each call from a test, and repeats the selected ones in forked copies
  # of this process. An invocation is one such repetition, as an actor. src/command/scan/README.md describes the
  # messages, and the relay: the proxy between the suite and its server.
  module Scan
    DIRECTORY = "#{ENV.fetch('PGTANGLE_SCAN_DIRECTORY')}/"
    TEST_FILES = Regexp.new(ENV.fetch('PGTANGLE_SCAN_TEST_FILES'))
    PASSWORD = ENV.fetch('PGTANGLE_SCAN_PASSWORD')
    PROXY_PORT = ENV.fetch('PGTANGLE_PROXY_PORT').to_i
    KEYS_PATH = ENV.fetch('PGTANGLE_SCAN_CALLS')
    SELECTED_KEYS = (KEYS_PATH.empty? ? [] : File.readlines(KEYS_PATH, chomp: true)).to_h { |key| [key, true] }
    DATABASE_ERROR_NAMES = %w[PG::Error ActiveRecord::StatementInvalid Sequel::DatabaseError].freeze
    # Libraries wrap Process._fork, in order to discard their connections in the child.
    FORK = Process.method(:_fork)

    @call_counts = Hash.new(0)
    @template_pids = []
    @test_files = Hash.new do |cache, path|
      cache[path] = PgtangleHooks.application_file?(path) && TEST_FILES.match?(path.delete_prefix(DIRECTORY))
    end

    class << self
      def build_call_message(frames, connection)
        message = find_call_message(frames.reverse) unless @invocation_id
        return message unless @invocation_id

        PgtangleHooks.build_message('invocation', [@invocation_id, @resumed_ports[connection.socket_io.stat.ino] || 0])
      end

      # A call forks before it generates a UUID or a token, so that invocations differ in it.
      def begin_call
        find_call_message(PgtangleHooks.capture_stack.reverse) unless @invocation_id
      end

      private

      # Returns the index of the frame that a test has called, or nil. `frames` begins with the outermost.
      def find_called_index(frames)
        first_test_index = frames.index { |frame| @test_files[frame.file] }
        index = (first_test_index.to_i...frames.size).find do |i|
          PgtangleHooks.application_file?(frames[i].file) && !@test_files[frames[i].file]
        end
        # A server's thread has no test above it. There the application's outermost method is the call.
        return (index unless Thread.current == Thread.main) unless first_test_index

        called_index = frames.first(index || frames.size).rindex { |frame| @test_files[frame.file] } + 1
        called_index if called_index < frames.size
      end

      # Ruby has no identity for a frame, so consecutive calls of one method from one line count as one call.
      def find_call_message(frames)
        index = find_called_index(frames)
        return unless index

        sites = frames.first(index).select { |frame| @test_files[frame.file] }.map(&:to_a)
        name = [sites, frames[index].function].inspect
        last_name, message = Thread.current.thread_variable_get(:pgtangle_call)
        return message if name == last_name

        key = "#{name}##{@call_counts[name] += 1}"
        flags = [('autocommit' if defined?(::ActiveRecord) || defined?(::Sequel)), ('callable' if SELECTED_KEYS[key])]
        message = PgtangleHooks.build_message('call', [key, flags.join(' '), *sites.last])
        Thread.current.thread_variable_set(:pgtangle_call, [name, message])
        serve_call(key, frames[index].file, index + 1) if SELECTED_KEYS[key]
        message
      end

      def send_first_message(kind, *fields)
        socket = Socket.new(:INET, :STREAM)
        socket.setsockopt(:TCP, :NODELAY, 1)
        socket.connect(Socket.sockaddr_in(PROXY_PORT, '127.0.0.1'))
        socket.write(PgtangleHooks.build_message(kind, [PASSWORD, *fields]))
        socket
      end

      def replace_descriptor(descriptor, new_io)
        IO.for_fd(descriptor, autoclose: false).reopen(new_io).autoclose = false
        new_io.close
      end

      # Returns the local port of a connection to the proxy, or nil.
      def get_client_port(descriptor)
        socket = BasicSocket.for_fd(descriptor).tap { |io| io.autoclose = false }
        socket.local_address.ip_port if socket.remote_address.ip? && socket.remote_address.ip_port == PROXY_PORT
      rescue SystemCallError
        nil
      end

      # Replaces inherited pipes and sockets, so that this process neither reads the suite's input nor delays its exit.
      # Returns the local port of each database connection by its descriptor.
      def detach_descriptors
        descriptors = Dir.children('/proc/self/fd').map(&:to_i).select do |descriptor|
          descriptor <= 2 || File.socket?("/proc/self/fd/#{descriptor}") || File.pipe?("/proc/self/fd/#{descriptor}")
        end
        ports = descriptors.to_h { |descriptor| [descriptor, get_client_port(descriptor)] }.compact
        descriptors.each do |descriptor|
          replace_descriptor(descriptor, File.open(File::NULL, 'r+'))
        rescue ArgumentError
          next # The interpreter reserves this descriptor.
        end
        ports
      end

      # Returns the outcome, and the rejection: an exception class, an HTTP error status, "nil", "false" or "".
      def describe_result(result, exception)
        if exception
          return [(exception.class.ancestors.map(&:name) & DATABASE_ERROR_NAMES).any? ? 'failed' : 'raised', exception.class]
        end

        status = result.respond_to?(:headers) && result.respond_to?(:status) ? result.status : nil
        return [status >= 500 ? 'failed' : 'returned', "HTTP #{status}"] if (400..599) === status

        result = false if result.is_a?(Hash) && (result[:error] || result.values_at(:ok, :success, :valid).include?(false))
        ['returned', result ? '' : result.inspect]
      end

      def end_invocation(result, exception)
        # The relay commits an open transaction only if it has the result before the connection ends.
        send_first_message('result', @invocation_id, *describe_result(result, exception)).read(1)
      ensure
        exit!(0)
      end

      # A return event does not show whether an exception caused it, so $! is read at the next call or line event.
      def end_on_return(file, depth)
        has_raised = false
        # The first use of these events rewrites all loaded code. Here that happens once, not in each invocation.
        TracePoint.new(:line, :call) { nil }.enable { nil }
        TracePoint.new(:raise) { has_raised = true }.enable(target_thread: Thread.current)
        TracePoint.new(:return, :b_return) do |event|
          next unless event.path == file && PgtangleHooks.capture_stack.size <= depth

          result = event.return_value
          end_invocation(result, nil) unless has_raised && result.nil?
          TracePoint.new(:line, :call, :c_call) { end_invocation(result, $!) }.enable(target_thread: Thread.current)
        end.enable(target_thread: Thread.current)
      end

      # Returns the id of an invocation, in a new process for each.
      def wait_for_invocation(key)
        control = send_first_message('register', key, Process.pid)
        control.each_line(chomp: true) do |id|
          next unless id.match?(/\A\d+\z/)

          pid = FORK.call
          return id.tap { control.close } if pid.zero?

          Process.detach(pid)
        end
        exit!(0)
      end

      # Reaps the child if it has exited.
      def child_running?(pid)
        Process::Status.wait(pid, Process::WNOHANG).nil?
      end

      # Forks a template process, which forks again for each invocation. That runs until the frame at `depth` returns.
      def serve_call(key, file, depth)
        pid = Process.pid
        @template_pids.select! { |template_pid| child_running?(template_pid) }
        return unless @template_pids.push(FORK.call).last.zero?

        begin
          GC.disable
          ports = detach_descriptors
          end_on_return(file, depth)
          @invocation_id = wait_for_invocation(key)
          @resumed_ports = ports.to_h do |descriptor, port|
            socket = send_first_message('resume')
            [socket.stat.ino, port].tap { replace_descriptor(descriptor, socket) }
          end
          # Active Record discards its connections when the process id changes.
          Process.define_singleton_method(:pid) { pid }
        rescue Exception
          exit!(1)
        end
      end
    end

    # SecureRandom reads its bytes from this method.
    module RandomSource
      def urandom(size)
        Scan.begin_call
        super
      end
    end

    Random.singleton_class.prepend(RandomSource)
    PgtangleHooks.listeners << method(:build_call_message)
  end
end
